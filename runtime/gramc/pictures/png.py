"""A result's picture as a file: a result and its backdrop go in, and a PNG's bytes come out."""

import io

from gramc.pictures.backdrop import Backdrop
from gramc.result import Result


def as_png(backdrop: Backdrop, result: Result) -> bytes | None:
    """None if there is nothing to show."""
    from gramc.pictures.results import picture  # which needs Pillow

    if (drawn := picture(result, backdrop)) is None:
        return None
    drawn.save(stream := io.BytesIO(), "PNG", compress_level=1)
    return stream.getvalue()
