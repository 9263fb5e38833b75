"""`gramc run` on one data set, from arguments to output."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gramc as api

ROWS = """
param mu = [2, 20]
param smooth = 1
field C[i, j] in {ground, cell}
observe N[i, j] ~ Poisson(mu[C[i, j]])
energy border = smooth * (C[i, j] != C[i, j+1])
run map
"""
TRUTH = np.repeat([[0, 1, 0], [1, 1, 0]], 4, axis=1)
COUNTS = (2 + 18 * TRUTH).astype(np.uint8)


@pytest.fixture
def rows(gramc):
    Path("rows.gram").write_text(ROWS)
    Image.fromarray(COUNTS).convert("RGBA").save("cells.png")


def printed_words(outcome):
    return re.findall(r"^[01]+$", outcome.stdout, re.MULTILINE)


def test_words_are_those_of_the_api(gramc):
    drawn = api.load("hdlc").sample({"t": 20}, draws=3, seed=5)["x"]
    outcome = gramc("run hdlc t=20 --draws 3 --seed 5")
    assert printed_words(outcome) == ["".join(map(str, word)) for word in drawn]
    assert outcome.stderr == ""


def test_a_run_line_serves_only_its_own_task(gramc):
    assert len(printed_words(gramc("run hdlc"))) == 4
    assert len(printed_words(gramc("run hdlc --task mean"))) == 1


def test_a_word_may_be_given_in_part_or_whole(gramc):
    assert printed_words(gramc("run hdlc x=000?")) == ["0001"] * 4
    assert json.loads(gramc("run hdlc x=0010 --task score --json").stdout)["energy"] == 0
    assert json.loads(gramc("run hdlc x=0000 --task score --json").stdout)["energy"] == "Infinity"


@pytest.mark.usefixtures("rows")
def test_an_image_gives_a_mask_a_report_and_a_picture(gramc):
    outcome = gramc("run rows.gram N=cells.png --task mean -o out --json")
    assert outcome.stdout == Path("out/result.json").read_text()
    with Image.open("out/C.png") as mask, Image.open("out/result.png") as picture:
        assert np.array_equal(mask, TRUTH)
        assert picture.width > 3 * 400
    with np.load("out/result.npz") as arrays:
        assert np.array_equal(arrays["C.probabilities"].argmax(-1), arrays["C"])
    scored = gramc("run rows.gram N=cells.png C=out/result.npz:C --task score --json")
    assert json.loads(scored.stdout)["energy"] == pytest.approx(
        json.loads(outcome.stdout)["energy"]
    )


@pytest.mark.usefixtures("rows")
def test_the_summary_gives_shares_and_params(gramc):
    printed = gramc("run rows.gram N=cells.png mu=2,19.5").stdout
    assert "C[i, j]: 2 × 12; ground: 50.0%, cell: 50.0%" in printed
    assert "mu = [2, 19.5], smooth = 1" in printed


@pytest.mark.usefixtures("rows")
def test_saved_params_yield_to_those_given(gramc):
    gramc("run rows.gram N=cells.png 'mu=[1, 30]' smooth=.5 -o first")
    again = gramc("run rows.gram N=cells.png smooth=2 --params first/result.json --json")
    assert json.loads(again.stdout)["params"] == {"mu": [1, 30], "smooth": 2}


@pytest.mark.usefixtures("rows")
def test_simulated_data_can_be_read_back(gramc):
    gramc("run rows.gram i=3 j=20 mu=1,300 --task simulate --seed 0 -o made")
    gramc("run rows.gram N=made/N.tif mu=1,300 -o found")
    assert np.array_equal(np.load("made/result.npz")["C"], np.load("found/result.npz")["C"])


@pytest.mark.usefixtures("rows")
def test_an_input_is_never_overwritten(gramc):
    Path("cells.png").rename("C.png")
    before = Path("C.png").read_bytes()
    assert "is an input" in gramc("run rows.gram N=C.png -o .", status=2).stderr
    assert Path("C.png").read_bytes() == before
    assert not Path("result.json").exists()


@pytest.mark.usefixtures("rows")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("smoth=1", "Did you mean `smooth`?"),
        ("seed=1", "Did you mean `--seed 1`?"),
        ("cells.png", "not of the form NAME=VALUE"),
        ("smooth=", "followed by no value"),
        ("smooth=1 smooth=2", "given twice"),
        ("smooth=much", "not a number, a list or a file"),
        ("mu=[[1],2]", "not a regular list"),
        ("N=absent.png", "no such file"),
        ("N=cells.png:x", "no part of an image"),
        ("N=cells.png C=ground,cel", "`cel` is not a symbol"),
        ("N=cells.png --params absent.json", "absent.json"),
        ("N=cells.png --temperature hot", "not a number"),
        ("N=cells.png -o cells.png", "not a folder"),
        ("N=*.jpg", "no file matches"),
        ("N=cells.png --by scene", "needs a table"),
        ("N=cells.png --choose smooth=1", "needs a list"),
        ("N=cells.png:0,255", "only a field"),
        ("N=cells.png C=cells.png", "as in `C=cells.png:2,20`"),
        ("N=cells.png C=cells.png:2,3", "also holds 20"),
        ("N=cells.png C=cells.png:2,20,30", "for each of ground, cell"),
        ("N=cells.png --workers 2 --scheduler 127.0.0.1:1", "not both"),
    ],
)
def test_a_bad_argument_is_named(gramc, arguments, message):
    outcome = gramc(f"run rows.gram {arguments}", status=2)
    assert message in outcome.stderr
    assert outcome.stdout == ""


@pytest.mark.usefixtures("rows")
@pytest.mark.parametrize(
    ("mask", "levels"),
    [(255 * TRUTH, "0,255"), (255 - 255 * TRUTH, "255,0"), (TRUTH * np.arange(1, 13), "0,other")],
)
def test_a_mask_is_given_with_its_levels(gramc, mask, levels):
    Image.fromarray(mask.astype(np.uint8)).save("mask.png")
    command = "run rows.gram N=cells.png --task score -o out C=mask.png"
    assert "expected 0, 1 for ground, cell" in gramc(command, status=2).stderr
    gramc(f"{command}:{levels}")
    assert np.array_equal(np.load("out/result.npz")["C"], TRUTH)


@pytest.mark.usefixtures("rows")
def test_a_wrong_shape_names_both_shapes(gramc):
    np.save("mask.npy", TRUTH.T)
    message = gramc("run rows.gram N=cells.png C=mask.npy", status=2).stderr
    assert "(12, 2)" in message
    assert "(2, 12)" in message


@pytest.mark.usefixtures("rows")
def test_a_source_saved_on_windows_gives_the_same(gramc):
    saved = "\ufeff# Zellgröße\n" + ROWS.replace(" = ", "\t=\t").replace("smooth", "glätte")
    Path("saved.gram").write_text(saved, "utf-8", newline="\r\n")
    energies = [
        json.loads(gramc(f"run {file} N=cells.png --json").stdout)["energy"]
        for file in ("rows.gram", "saved.gram")
    ]
    assert energies[0] == energies[1]


def test_an_impossible_model_exits_with_3(gramc):
    assert gramc("run hdlc x=0000?", status=3).stderr.startswith("error: ")


def test_an_interrupt_exits_with_130_and_writes_nothing(gramc, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(api.Model, "run", interrupt)
    assert gramc("run hdlc -o out", status=130).stderr == "interrupted\n"
    assert not Path("out").exists()


def test_a_warm_run_imports_neither_the_compiler_nor_plotting(tmp_path):
    script = (
        "import sys; from gramc.cli import main; main(['run', 'hdlc'], standalone_mode=False); "
        "print({'sympy', 'lark', 'PIL', 'tifffile', 'dask', 'nibabel',"
        " 'gramc.io.read', 'gramc.io.write', 'gramc.cli.batch'} & set(sys.modules))"
    )
    for _ in range(2):
        done = subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path, check=True
        )
    assert done.stdout.splitlines()[-1] == "set()"
