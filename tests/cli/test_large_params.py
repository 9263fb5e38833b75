import json
from pathlib import Path

import numpy as np
import pytest

MODEL = """
param W = zeros(40000, 2)
param smooth = 0.5
input word[t]
field x[t] in {0, 1}
energy -W[word[t], x[t]] + smooth * (x[t] != x[t+1])
run map
"""
RUN = "run words.gram word=5,39999,7"


@pytest.fixture
def weights(gramc):
    Path("words.gram").write_text(MODEL)
    np.save("W.npy", W := 9 * np.random.default_rng(0).normal(size=(40000, 2)))
    assert "W = (40000 × 2 numbers)" in gramc(f"{RUN} W=W.npy -o first").stdout
    return W


def test_they_are_saved_beside_the_report_and_read_back(gramc, weights):
    saved = json.loads(Path("first/result.json").read_text())["params"]
    assert saved == {"W": {"shape": [40000, 2], "file": "result.params.npz"}, "smooth": 0.5}
    Path("first").rename("moved")
    gramc(f"{RUN} --params moved/result.json -o second")
    assert np.array_equal(np.load("second/result.params.npz")["W"], weights)
    assert np.array_equal(np.load("second/result.npz")["x"], weights[[5, 39999, 7]].argmax(1))


def test_a_report_that_lists_them_is_read_too(gramc, weights):
    Path("listed.json").write_text(gramc(f"{RUN} W=W.npy --json").stdout)
    gramc(f"{RUN} --params listed.json -o second")
    assert np.array_equal(np.load("second/result.params.npz")["W"], weights)


@pytest.mark.usefixtures("weights")
def test_a_lost_or_wrong_archive_is_named(gramc):
    again, archive = f"{RUN} --params first/result.json", Path("first/result.params.npz")
    assert "is an input" in gramc(f"{again} -o first", status=2).stderr
    np.savez(archive, W=np.zeros((3, 2)))
    assert "does not hold the `W`" in gramc(again, status=2).stderr
    archive.write_bytes(b"PK")
    assert "`W` cannot be read from" in gramc(again, status=2).stderr
    archive.unlink()
    assert "result.params.npz" in gramc(again, status=2).stderr
