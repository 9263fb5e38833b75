"""Images as other programs save them give the values that they hold."""

import pickle
import struct
import sys
from zlib import compress, crc32

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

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


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_an_image_is_turned_as_viewers_turn_it(tmp_path, orientation, suffix):
    (tags := Image.Exif())[274] = orientation
    Image.fromarray(GREY).save(path := tmp_path / f"turned{suffix}", exif=tags)
    with path.open("rb") as stream:
        assert np.array_equal(values(path), ImageOps.exif_transpose(Image.open(stream)))


def test_white_as_zero_is_inverted_but_for_masks_and_lookup_tables(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", 255 - GREY, photometric="miniswhite")
    assert np.array_equal(values(path), GREY)
    tifffile.imwrite(path, GREY > 99)
    assert np.array_equal(values(path), GREY > 99)
    described = {"description": "ImageJ=1.54f\n", "metadata": None}
    tifffile.imwrite(path, GREY, photometric="miniswhite", **described)
    assert np.array_equal(values(path), GREY)


@pytest.mark.parametrize(
    ("stored", "function", "expected"),
    [
        (DEEP, {"cf": 0, "c0": -32768.0, "c1": 1.0}, DEEP - 32768.0),
        (DEEP.view(np.int16), {"cf": 0, "c0": -32768.0, "c1": 1.0}, DEEP.view(np.int16)),
        (GREY, {"cf": 1, "c0": 1.0, "c1": 0.5, "c2": 2.0}, 1 + GREY / 2 + 2 * (1.0 * GREY) ** 2),
    ],
)
def test_imagej_calibrates_values(tmp_path, stored, function, expected):
    tifffile.imwrite(path := tmp_path / "a.tif", stored, imagej=True, metadata=function)
    assert np.array_equal(values(path), expected)
    tifffile.imwrite(path, stored, imagej=True, metadata={**function, "cf": 7})
    assert "cf=7" in refusal(path)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_cmyk_is_refused_as_colour(tmp_path, suffix):
    Image.fromarray(np.dstack([0 * GREY] * 3 + [GREY]), "CMYK").save(
        path := tmp_path / f"a{suffix}"
    )
    assert "colour image" in refusal(path)


def test_a_second_sample_is_alpha_only_if_it_says_so(tmp_path):
    two = np.dstack([GREY, 255 - GREY])
    tifffile.imwrite(
        path := tmp_path / "a.tif", two, photometric="minisblack", planarconfig="contig"
    )
    assert "colour image" in refusal(path)
    assert np.array_equal(values(path, part="c1"), 255 - GREY)


def test_planes_of_colour_are_the_last_axis(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.moveaxis(COLOUR, 2, 0), photometric="rgb")
    assert np.array_equal(values(path, axes=3), COLOUR)
    assert np.array_equal(read(Request(path, axes=2, colour=True)).array, COLOUR)


def test_a_thumbnail_is_passed_over(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        writer.write(GREY[::2, ::2], subfiletype=1, metadata=None)
        writer.write(GREY, metadata=None)
    assert np.array_equal(values(path), GREY)


def test_a_channel_and_a_frame_are_picked(tmp_path):
    series = np.stack([STACK, 2 * STACK])
    tifffile.imwrite(path := tmp_path / "a.tif", series, imagej=True, metadata={"axes": "TCYX"})
    assert np.array_equal(values(path, part="t1,c2"), series[1, 2])
    assert "no `:c3`" in refusal(path, part="c3")
    assert "no part of an image" in refusal(path, part="dapi")


def test_mrc_is_z_y_x_however_it_is_stored(tmp_path):
    mrcfile = pytest.importorskip("mrcfile")
    with mrcfile.new(path := tmp_path / "a.mrc", STACK.transpose(2, 0, 1).copy()) as file:
        file.header.maps, file.header.mapr, file.header.mapc = 1, 3, 2
    assert np.array_equal(values(path, axes=3), STACK)
    with mrcfile.new(path, GREY.view(np.int8), overwrite=True):
        pass
    assert np.array_equal(values(path), GREY.view(np.int8))
    with path.open("r+b") as stream:  # IMOD's stamp, and its flag for unsigned bytes
        stream.seek(152)
        stream.write(b"IMOD" + bytes(4))
    assert np.array_equal(values(path), GREY)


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
@pytest.mark.parametrize(
    "suffix", [".npy", ".npz", ".png", ".tif", ".nii", ".nii.gz", ".fits", ".mrc"]
)
@pytest.mark.parametrize("contents", [b"", b"II*\0\x08\0\0\0 and then anything at all"])
def test_a_damaged_file_is_named(tmp_path, suffix, contents):
    (path := tmp_path / f"damaged{suffix}").write_bytes(contents)
    assert refusal(path)


@pytest.mark.parametrize(("file", "module"), [("a.nii", "nibabel"), ("a.fits", "astropy.io.fits")])
def test_a_missing_extra_says_what_to_install(tmp_path, monkeypatch, file, module):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / file).touch()
    assert f"pip install {module.partition('.')[0]}" in refusal(tmp_path / file)
