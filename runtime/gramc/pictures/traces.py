"""Curves drawn over the image on whose sites their dots lie.

In come a panel of a plane, and dots as (row, column). Out comes a panel.
"""

import numpy as np
from PIL import Image, ImageDraw

from gramc.backend.arrays import Array
from gramc.pictures.panels import Legend, Panel

DIMMING = 0.6  # of the image, so that every colour stands out from it


def traced(
    under: Panel, shape: tuple[int, ...], dots: Array, next: Array, inks: Array, legend: Legend = ()
) -> Panel:
    """Each dot, and its link, in its ink."""
    image = Image.eval(under.image, lambda level: int(DIMMING * level))
    places = (dots[:, ::-1] + 0.5) * image.size / shape[1::-1]
    ends = np.where(next[:, None] < 0, places + 1, places[next])
    pen = ImageDraw.Draw(image)
    for line, ink in zip(np.hstack([places, ends]).tolist(), inks.tolist(), strict=True):
        pen.line(line, tuple(ink), 2)
    return Panel(under.title, image, legend)
