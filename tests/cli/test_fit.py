"""`gramc fit`, from images to params and on to a run."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fit.test_grids import STACK


def fitted(outcome):
    return json.loads(outcome.stdout)["params"]["mu"]


def test_labels_give_the_mean_of_each_class(gramc, scans):
    outcome = gramc("fit stripes.gram N=scan*.png C=mask*.png:0,255 --json")
    counts = np.array([Image.open(f"{name}.png") for name in scans])
    labels = np.array(list(scans.values()))
    assert fitted(outcome) == pytest.approx([counts[labels == k].mean() for k in (0, 1)], rel=1e-3)
    assert "paired N=scan10.png C=mask10_final.png:0,255" in outcome.stderr


def test_params_found_without_labels_serve_a_run(gramc, scans):
    mu = fitted(gramc("fit stripes.gram N=scan1.png N=scan2.png -o fitted --json"))
    assert mu == pytest.approx([4, 30], rel=0.06)
    outcome = gramc("run stripes.gram N=scan10.png --params fitted/result.json -o out --json")
    assert fitted(outcome) == mu
    assert np.mean(np.load("out/result.npz")["C"] == scans["scan10"]) > 0.99


def test_a_note_names_the_file_whose_labels_break_a_rule(gramc):
    Path("stack.gram").write_text(STACK)
    labels = np.repeat(np.arange(20)[:, None] >= 8, 6, axis=1)
    np.save("N.npy", 3 + 9 * labels)
    np.save("good.npy", labels)
    labels[2, 4] = 1
    np.save("bad.npy", labels)
    outcome = gramc("fit stack.gram N=N.npy C=good.npy C=bad.npy --json")
    assert fitted(outcome) == pytest.approx([3, 12])
    assert "bad.npy, 1 of 120 labels were left out" in outcome.stderr
    assert set(json.loads(outcome.stdout)) > {"log_likelihood", "standard_errors"}


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("N=scan*.png C=mask*.png", "as in `C=mask1_final.png:0,255`"),
        ("N=scan*.png C=mask2*.png", "3 for `N`, 1 for `C`"),
        ("N=scan*.png mu=1,2", "nothing to fit"),
        ("N=scan*.png --params old.json -o old.json", "is an input"),
    ],
)
def test_a_fault_is_named(gramc, arguments, message):
    Path("old.json").write_text('{"params": {"smooth": 2}}')
    assert message in gramc(f"fit stripes.gram {arguments}", status=2).stderr
