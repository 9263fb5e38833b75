"""Reads PNG, JPEG and BMP, and writes PNG.

A `Request` gives the values as stored, turned as a viewer shows them. An array gives a file's
bytes.
"""

from typing import IO

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import pixels
from gramc.io.loaded import Calibration, Loaded, Request

# Pillow stretches grey levels of 2 and 4 bits over 0 to 255, and cuts 16-bit channels to 8.
STRETCHES = {"L;2": 85, "L;4": 17}
DEEP_CHANNELS = ("LA;16B", "RGB;16B", "RGBA;16B")


def read_picture(request: Request) -> Loaded:
    from PIL import Image

    with Image.open(request.path, formats=("PNG", "JPEG", "BMP")) as image:
        if image.format == "PNG" and getattr(image, "is_animated", False):
            raise request.fault("this PNG has several frames. Save a stack as TIFF.")
        stored_as = image.tile[0][3] if image.format == "PNG" else None
        if stored_as in DEEP_CHANNELS:
            import imagecodecs

            array = np.asarray(imagecodecs.png_decode(request.path.read_bytes()))
        else:
            array = np.asarray(image)
        if image.mode == "CMYK":
            raise request.fault("this is a colour image, in CMYK. Save it as RGB or as grey.")
        if image.mode == "P":
            palette = np.reshape(image.getpalette() or [], (-1, 3))
            array = pixels.through_palette(array, palette, request)
        elif image.mode == "1":
            array = (array != 0).astype(np.uint8)
        elif stored_as in STRETCHES:
            array = array // STRETCHES[stored_as]
        array = pixels.upright(array, "YXC", image.getexif().get(pixels.ORIENTATION, 1))
    if array.ndim == 3:
        array = pixels.grey_or_channels(array, 3 if array.shape[2] > 2 else 1, request)
    return Loaded(array, "png", calibration=Calibration.of("YXC"[: array.ndim]))


def write_png(stream: IO[bytes], array: Array) -> None:
    from PIL import Image

    Image.fromarray(array).save(stream, "PNG", compress_level=3)
