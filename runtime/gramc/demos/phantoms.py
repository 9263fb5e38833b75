"""Phantoms: made-up objects, drawn from ellipses. In comes a resolution, and out comes an image."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array


class Ellipse(NamedTuple):
    """An ellipse, painted over those before it. Lengths are in cm, with y upward."""

    value: float
    x: float
    y: float
    half_width: float
    half_height: float
    degrees: float = 0.0


FIELD_OF_VIEW = 32.0
# A slice through the chest, as a perfusion tracer shows it.
HEART = (
    Ellipse(1.0, 0, 0, 14.5, 10.5),  # the body
    Ellipse(0.3, -8.2, 0.3, 4.0, 7.0, -8),  # the lungs
    Ellipse(0.3, 8.8, -0.8, 3.4, 6.2, 10),
    Ellipse(0.5, 0, -7.4, 1.8, 1.8),  # the spine
    Ellipse(3.0, -1.6, 3.4, 4.0, 3.2, 35),  # the right ventricle's wall, and its blood
    Ellipse(1.5, -1.3, 3.2, 3.3, 2.5, 35),
    Ellipse(6.0, 2.2, 1.6, 4.6, 3.9, 40),  # the left one's
    Ellipse(1.5, 2.0, 1.4, 3.0, 2.3, 40),
    Ellipse(3.0, 5.0, 3.9, 0.9, 1.3, 40),  # an infarct
    Ellipse(1.8, 2.2, -4.4, 1.2, 1.2),  # the aorta
)
# The same chest in other contrasts, neither of which shows the infarct. Attenuation is for each cm.
HEART_MR, HEART_MU = (
    tuple(each._replace(value=value) for each, value in zip(HEART, values, strict=True))
    for values in (
        (1.0, 0.15, 0.15, 0.4, 0.7, 1.6, 0.7, 1.6, 0.7, 1.6),
        (0.096, 0.03, 0.03, 0.15, *[0.1] * 6),
    )
)


def painted(ellipses: Iterable[Ellipse], side: int) -> Array:
    places = (np.arange(side) - (side - 1) / 2) * FIELD_OF_VIEW / side
    points = places[None, :] - 1j * places[:, None]
    image = np.zeros((side, side))
    for each in ellipses:
        local = (points - complex(each.x, each.y)) * np.exp(-1j * np.radians(each.degrees))
        image[np.hypot(local.real / each.half_width, local.imag / each.half_height) < 1] = (
            each.value
        )
    return image


def coarsened(image: Array, factor: int) -> Array:
    rows, columns = image.shape
    blocks = image.reshape(rows // factor, factor, columns // factor, factor)
    return np.asarray(blocks.mean(axis=(1, 3)))
