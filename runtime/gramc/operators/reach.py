"""How far an operator reads.

In come its name and arguments. Out comes, for each axis of the operand, the farthest site that a
result depends on.
"""

from typing import Any

from gramc.operators.arguments import Arguments
from gramc.operators.convolution import blur_sigmas
from gramc.operators.features import feature_reach
from gramc.operators.profiles import gaussian_taps
from gramc.operators.survey import SURVEYED


def reach(name: str, arguments: dict[str, Any], axes: int) -> tuple[int, ...] | None:
    """None for an operator that is not local, such as a projection or `components`."""
    given = Arguments(name, arguments)
    if name == "blur":
        last = list(map(_radius, blur_sigmas(given, axes)))
    elif name == "convolve":
        last = [size // 2 for size in given.array("kernel").shape]
    elif name == "zero_crossing":
        # One site for the Laplacian, and two for the sites that a crossing is compared with.
        last = [_radius(given.size("sigma", 1.0, may_be_zero=True)) + 3] * min(axes, 2)
    elif name in SURVEYED:
        last = feature_reach(given, axes)
    else:
        return None
    return (*[0] * (axes - len(last)), *last)


def _radius(sigma: float) -> int:
    return len(gaussian_taps(sigma, 2**31)) // 2
