import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from gramc.cli import main

STRIPES = """
param mu = [2, 20] fit
param smooth = 1
field C[i, j] in {ground, cell}
observe N[i, j] ~ Poisson(mu[C[i, j]])
energy border = smooth * (C[i, j] != C[i, j+1])
run map
"""


@pytest.fixture
def gramc(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def invoke(arguments, status=0, stdin=None):
        outcome = CliRunner().invoke(main, shlex.split(arguments), stdin, catch_exceptions=False)
        assert outcome.exit_code == status, outcome.output
        return outcome

    return invoke


@pytest.fixture
def scans(gramc):
    """`stripes.gram`, and three images with rates of 4 and 30. Gives their true labels by name."""
    Path("stripes.gram").write_text(STRIPES)
    random, labels = np.random.default_rng(0), {}
    for number in (1, 2, 10):
        labels[f"scan{number}"] = truth = np.repeat(random.integers(2, size=(12, 4)), 10, axis=1)
        counts = random.poisson(4 + 26 * truth)
        Image.fromarray(counts.astype(np.uint8)).save(f"scan{number}.png")
        Image.fromarray(255 * truth.astype(np.uint8)).save(f"mask{number}_final.png")
    return labels
