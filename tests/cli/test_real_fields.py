"""Real fields, from users' files to NIfTI, TIFF and the picture."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import sparse

LINEAR = """
param weight = 1
input A
field f[y, x] in real
let seen[k] = linear(A, f)
observe M[k] ~ Normal(seen[k], 0.5)
energy weight * f[y, x]^2
run map
"""
SHAPE = (3, 4)


@pytest.fixture
def posterior(gramc):
    """Writes a Gaussian model and its data. Gives the mean and sd in closed form."""
    random = np.random.default_rng(0)
    matrix = random.normal(size=(200, 12)) * (random.random((200, 12)) < 0.2)
    data = matrix @ random.normal(0, 0.7, size=12) + random.normal(0, 0.5, 200)
    Path("linear.gram").write_text(LINEAR)
    sparse.save_npz("A.npz", sparse.csr_array(matrix))
    np.savez("scan.npz", signal=data, other=[0])
    covariance = np.linalg.inv(4 * matrix.T @ matrix + 2 * np.eye(12))
    mean, sd = covariance @ matrix.T @ data * 4, np.sqrt(np.diag(covariance))
    return mean.reshape(SHAPE), sd.reshape(SHAPE)


COMMAND = "run linear.gram A=A.npz M=scan.npz:signal y=3 x=4 --seed 0"


def test_a_mean_and_its_sd_are_saved_in_every_form(gramc, posterior):
    nibabel = pytest.importorskip("nibabel")
    assert "f[y, x]: 3 × 4; from " in gramc(f"{COMMAND} --task mean -o out").stdout
    for name, expected in zip(("f", "f.sd"), posterior, strict=True):
        found = np.load("out/result.npz")[name]
        assert found == pytest.approx(expected, abs=0.02)
        assert tifffile.imread(f"out/{name}.tif") == pytest.approx(found)
        assert nibabel.load(f"out/{name}.nii.gz").get_fdata() == pytest.approx(found)
    scored = gramc(f"{COMMAND} f=out/f.nii.gz --task score --json")
    energy = json.loads(Path("out/result.json").read_text())["energy"]
    assert json.loads(scored.stdout)["energy"] == pytest.approx(energy, rel=1e-4)


@pytest.mark.usefixtures("posterior")
def test_a_weight_is_chosen_by_held_out_data(gramc):
    outcome = gramc(f"{COMMAND} --choose weight=1000,1,100 --json")
    assert json.loads(outcome.stdout)["params"]["weight"] == 1
