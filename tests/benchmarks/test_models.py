"""The benchmark's models stay valid as the language changes."""

import pytest

import gramc
from benchmarks.jobs import FRESH, MODELS
from benchmarks.untuned import JOBS


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.gram")), ids=lambda path: path.stem)
def test_a_model_checks_and_has_a_job(path):
    gramc.load(path).check()
    assert path.stem in {small.model for small, _ in (*FRESH, *JOBS)}
