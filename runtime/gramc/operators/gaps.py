"""Fills the gaps in an image, for what cannot work around them.

In come values with NaN. Out come values with none.
"""

import numpy as np

from gramc.backend.arrays import Array


def with_gaps_filled(values: Array, axes: int) -> Array:
    """Each NaN takes the nearest value that there is along the last `axes` axes."""
    if values.dtype.kind != "f" or not (missing := np.isnan(values)).any():
        return values
    from scipy.ndimage import distance_transform_edt

    spacing = [values.size] * (values.ndim - axes) + [1] * axes
    nearest = distance_transform_edt(missing, spacing, return_distances=False, return_indices=True)
    return np.zeros(values.shape) if missing.all() else values[tuple(nearest)]
