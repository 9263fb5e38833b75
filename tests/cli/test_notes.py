"""Whatever qualifies a result reaches the user."""

import json
from pathlib import Path

import numpy as np
import pytest

from gramc.cli.batch import _notes
from gramc.cli.draws import _joined
from gramc.result import Result

COUNTS = "field x[t] in nonnegative\nobserve y[t] ~ Poisson(x[t])\nrun map\n"


@pytest.fixture
def counts(gramc):
    Path("plain.gram").write_text(COUNTS)
    Path("smooth.gram").write_text(COUNTS + "energy (x[t+1] - x[t])^2\n")
    for name in "ab":
        np.save(name, np.arange(1, 9))


def test_a_run_prints_and_saves_its_notes(gramc, counts):
    ran = gramc("run smooth.gram y=a.npy --method em --json -o out")
    (note,) = json.loads(ran.stdout)["notes"]
    assert "prior" in note
    assert ran.stderr == f"note: {note}\n"
    saved = json.loads(Path("out/result.json").read_text())
    assert (saved["format"], saved["notes"]) == (1, [note])
    assert not gramc("run plain.gram y=a.npy --method em").stderr
    assert not gramc("run smooth.gram y=a.npy --sweeps 2").stderr


def test_a_batch_prints_a_note_once_also_when_nothing_is_run_again(gramc, counts):
    for summary in ("2 done", "2 unchanged"):
        ran = gramc("run smooth.gram y=?.npy --method em -o out")
        assert summary in ran.stdout
        assert ran.stderr.count("note: ML-EM") == 1


def test_a_note_on_some_data_sets_names_them():
    reports = {"a": {"notes": ["One.", "Two."]}, "b": {}, "c": {"notes": ["Two."]}}
    assert _notes(reports) == ["a: One.", "a, c: Two."]


def test_joined_draws_keep_each_note_once():
    pieces = [
        Result("sample", "gibbs", {"m": np.zeros(2)}, {}, np.zeros(2), notes=notes)
        for notes in ([], ["One."], ["Two.", "One."])
    ]
    assert _joined(pieces).notes == ["One.", "Two."]
