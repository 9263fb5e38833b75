"""Fields of four axes, and `let`s of none, from files to files."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

SERIES = """
field C[t, z, y, x] in {0, 1}
observe N[t, z, y, x] ~ Poisson(1 + 99 * C[t, z, y, x])
energy 0.1 * (C[t, z, y, x] != C[t+1, z, y, x])
run map
"""
REAL = "field f[t, z, y, x] in real\nobserve N[t, z, y, x] ~ Normal(2 * f[t, z, y, x], 1)\nrun map"


def saved(counts, suffix):
    """The file's name, and how to read its kind."""
    name = f"counts{suffix}"
    if suffix == ".tif":
        tifffile.imwrite(name, counts, imagej=True, metadata={"axes": "TZYX", "spacing": 3})
        return name, tifffile.imread
    if suffix == ".nii.gz":
        nibabel = pytest.importorskip("nibabel")
        nibabel.save(nibabel.Nifti1Image(counts, np.diag([2, 3, 4, 1])), name)
        return name, lambda path: np.asarray(nibabel.load(path).dataobj)
    (np.save if suffix == ".npy" else np.savez)(name, counts)
    return name, np.load


def truth(shape=(2, 3, 5, 4)):
    return np.random.default_rng(0).integers(2, size=shape, dtype=np.uint8)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".tif", ".nii.gz"])
def test_four_axes_come_back_as_they_came(gramc, suffix):
    Path("series.gram").write_text(SERIES)
    Path("real.gram").write_text(REAL)
    name, read = saved(100 * truth(), suffix)
    suffix = suffix.replace("npz", "npy")
    assert "C[t, z, y, x]: 2 × 3 × 5 × 4;" in gramc(f"run series.gram N={name} -o out").stdout
    assert np.array_equal(read(f"out/C{suffix}"), truth())
    assert Image.open("out/result.png").width > 600
    scored = gramc(f"run series.gram N={name} C=out/C{suffix} --task score --json").stdout
    lowest = json.loads(Path("out/result.json").read_text())["energy"]
    assert json.loads(scored)["energy"] == pytest.approx(lowest)

    ran = gramc(f"run series.gram N={name} --task sample --draws 3 --sweeps 2 -o draws")
    assert "3 draws of 2 × 3 × 5 × 4;" in ran.stdout
    draws = np.stack([truth()] * 3, axis=-1 if suffix == ".nii.gz" else 0)
    assert np.array_equal(read(f"draws/C{suffix}"), draws)

    gramc(f"run real.gram N={name} -o real")
    np.testing.assert_allclose(read(f"real/f{suffix}"), 50 * truth(), atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 3, 5, 4), (2, 1, 5, 4)])
def test_a_hyperstack_keeps_an_axis_of_length_one(gramc, shape):
    Path("series.gram").write_text(SERIES)
    gramc(f"run series.gram N={saved(100 * truth(shape), '.tif')[0]} -o out")
    with np.load("out/result.npz") as arrays:
        assert np.array_equal(arrays["C"], truth(shape))


def test_a_let_with_no_axes_is_printed_and_saved(gramc):
    Path("mean.gram").write_text(SERIES + "let share = mean(C[t, z, y, x])\n")
    name, share = saved(100 * truth(), ".npy")[0], truth().mean()
    assert f"\nshare: {share:.8g}\n" in gramc(f"run mean.gram N={name} -o one").stdout
    ran = gramc(f"run mean.gram N={name} --task sample --draws 3 --sweeps 2 -o three")
    assert f"\nshare: mean {share:.8g}, sd " in ran.stdout
    for folder, shape in (("one", ()), ("three", (3,))):
        with np.load(f"{folder}/result.npz") as arrays:
            assert arrays["share"].shape == shape
            np.testing.assert_allclose(arrays["share"], share)
