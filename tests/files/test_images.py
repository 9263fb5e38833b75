"""Images as other programs save them give the values that they hold."""

import pickle
import struct
import sys
from zlib import compress, crc32

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from gramc.io.loaded import Request
from gramc.io.read import read
from gramc_compiler.errors import DataError

GREY = np.arange(35, dtype=np.uint8).reshape(5, 7) * 7
DEEP = GREY.astype(np.uint16) * 201
STACK = np.stack([DEEP, DEEP + 1, DEEP + 2])
COLOUR = np.dstack([GREY, GREY, 255 - GREY])


def values(path, axes=2, part=None):
    return read(Request(path, part, axes)).array


def refusal(path, axes=2, part=None):
    with pytest.raises(DataError) as caught:
        values(path, axes, part)
    assert path.name in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("suffix", [".png", ".TIF"])
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "shuffled palette"])
def test_grey_saved_in_any_mode(tmp_path, mode, suffix):
    if mode == "shuffled palette":
        image = Image.fromarray(255 - GREY)
        image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    else:
        image = Image.fromarray(GREY).convert(mode)
    image.save(path := tmp_path / f"grey{suffix}")
    assert np.array_equal(values(path), GREY)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bit_png_keeps_every_bit(tmp_path, channels):
    path = tmp_path / "deep.png"
    path.write_bytes(imagecodecs.png_encode(np.dstack([DEEP] * channels).squeeze()))
    assert np.array_equal(values(path), DEEP)


def test_labels_with_a_coloured_palette_are_their_indices(tmp_path):
    image = Image.fromarray(GREY % 3)
    image.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    image.save(path := tmp_path / "labels.png")
    assert np.array_equal(values(path), GREY % 3)


@pytest.mark.parametrize("bits", [2, 4])
def test_shallow_grey_is_not_stretched(tmp_path, bits):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", crc32(kind + body))

    header = struct.pack(">IIBBBBB", 2, 1, bits, 0, 0, 0, 0)
    row = bytes([0, (1 << bits | 3) << 8 - 2 * bits])
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", compress(row)) + chunk(b"IEND", b"")
    (path := tmp_path / "shallow.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    assert values(path).tolist() == [[1, 3]]


def test_a_one_bit_image_is_zeros_and_ones(tmp_path):
    Image.fromarray(GREY > 100).save(path := tmp_path / "mask.png")
    assert values(path).tolist() == (GREY > 100).astype(int).tolist()


def test_colour_needs_an_axis(tmp_path):
    Image.fromarray(COLOUR).save(path := tmp_path / "colour.png")
    assert "colour image" in refusal(path)
    assert np.array_equal(values(path, axes=3), COLOUR)


@pytest.mark.parametrize(
    "options", [{"byteorder": ">"}, {"compression": "lzw"}, {"imagej": True}, {"bigtiff": True}]
)
def test_tiff_stacks(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "stack.tif", STACK, photometric="minisblack", **options)
    assert np.array_equal(values(path, axes=3), STACK)
    assert values(path, axes=3).dtype.isnative


def test_a_stack_saved_a_page_at_a_time(tmp_path):
    path = tmp_path / "pages.tif"
    for page in STACK:
        tifffile.imwrite(path, page, append=True)
    assert np.array_equal(values(path, axes=3), STACK)
    tifffile.imwrite(path, DEEP[:2], append=True)
    assert "different shapes" in refusal(path, axes=3)


def test_npz_keys(tmp_path):
    np.savez(one := tmp_path / "one.npz", counts=DEEP.astype(">u2"))
    np.savez(two := tmp_path / "two.npz", counts=DEEP, angles=GREY)
    assert np.array_equal(values(one), DEEP)
    assert np.array_equal(values(two, part="angles"), GREY)
    assert "counts, angles" in refusal(two)
    assert "Did you mean `counts`?" in refusal(two, part="count")


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("a data file was unpickled",)


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([Tripwire()]))
    np.savez(tmp_path / "objects.npz", x=np.array([Tripwire()]))
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(Tripwire()))
    for path in tmp_path.iterdir():
        assert "cannot be read" in refusal(path)


def test_what_is_not_real_numbers_is_refused(tmp_path):
    np.save(path := tmp_path / "complex.npy", GREY * 1j)
    assert "real numbers" in refusal(path)
    assert "no such file" in refusal(tmp_path / "absent.png")
    (path := tmp_path / "table.xlsx").touch()
    assert "not supported" in refusal(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".npy", ".npz", ".png", ".tif", ".nii", ".nii.gz", ".fits"])
@pytest.mark.parametrize("contents", [b"", b"II*\0\x08\0\0\0 and then anything at all"])
def test_a_damaged_file_is_named(tmp_path, suffix, contents):
    (path := tmp_path / f"damaged{suffix}").write_bytes(contents)
    assert refusal(path)


@pytest.mark.parametrize(("file", "module"), [("a.nii", "nibabel"), ("a.fits", "astropy.io.fits")])
def test_a_missing_extra_says_what_to_install(tmp_path, monkeypatch, file, module):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / file).touch()
    assert f"pip install {module.partition('.')[0]}" in refusal(tmp_path / file)
