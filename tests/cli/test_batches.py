"""Globs, `--by` and many draws, in this process."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gramc as api
from gramc.cli import job

BATCH = "run stripes.gram N=scan*.png mu=4,30 -o out"
SIGNAL = """
param mu = [0, 3] fit
field x[t] in {0, 1}
observe y[t] ~ Poisson(mu[x[t]] + 1)
energy (x[t] != x[t+1])
run map
"""


def unchanged(outcome):
    return [line.split()[0] for line in outcome.stdout.splitlines() if "(unchanged)" in line]


def test_each_file_gives_what_it_would_alone(gramc, scans):
    outcome = gramc(f"{BATCH} --task sample --seed 3 --json")
    assert outcome.stdout == Path("out/result.json").read_text()
    assert list(json.loads(outcome.stdout)["results"]) == list(scans)
    model = api.load("stripes.gram")
    for name in scans:
        alone = model.sample({"N": np.array(Image.open(f"{name}.png")), "mu": [4, 30]}, seed=3)
        assert np.array_equal(np.load(f"out/{name}/result.npz")["C"], alone["C"])


@pytest.mark.usefixtures("scans")
def test_a_bad_file_is_named_and_costs_no_other(gramc):
    Path("scan0.png").write_bytes(Path("scan1.png").read_bytes()[:60])
    outcome = gramc(BATCH, status=2)
    assert "error: scan0: " in outcome.stderr
    assert "3 done, 0 unchanged, 1 failed" in outcome.stdout
    assert list(json.loads(Path("out/result.json").read_text())["failed"]) == ["scan0"]
    shutil.copy("scan1.png", "scan0.png")
    assert unchanged(gramc(BATCH)) == ["scan1", "scan2", "scan10"]


def test_a_rerun_does_only_what_has_changed(gramc, scans):
    gramc(BATCH)
    assert unchanged(gramc(f"{BATCH} --threads 1")) == list(scans)
    shutil.copy("scan2.png", "scan1.png")
    Path("out/scan10/C.png").unlink()
    assert unchanged(gramc(BATCH)) == ["scan2"]
    assert Path("out/scan1/C.png").read_bytes() == Path("out/scan2/C.png").read_bytes()
    gramc("run stripes.gram N=scan10.png mu=4,30 -o out/scan2")
    assert unchanged(gramc(BATCH)) == ["scan1", "scan10"]


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("change", ["smooth=2", "--seed 1", "--task mean", "source", "version"])
def test_nothing_is_skipped_once_a_setting_changes(gramc, monkeypatch, change):
    gramc(BATCH)
    if change == "source":
        source = Path("stripes.gram")
        source.write_text(source.read_text().replace("smooth = 1", "smooth = 2"))
    elif change == "version":
        monkeypatch.setattr(job, "_version", lambda: "later")
    arguments = "" if change in ("source", "version") else change
    assert "3 done, 0 unchanged" in gramc(f"{BATCH} {arguments}").stdout


@pytest.mark.usefixtures("scans")
def test_files_of_one_name_get_folders_of_their_own(gramc):
    for folder in ("a", "b"):
        Path(folder).mkdir()
        shutil.copy("scan1.png", f"{folder}/C.png")
    gramc("run stripes.gram N=?/C.png mu=4,30 -o out")
    assert sorted(path.parent.name for path in Path("out").glob("*/C.png")) == ["a_C", "b_C"]


@pytest.mark.usefixtures("scans")
def test_no_result_replaces_the_input_of_another(gramc):
    Path("out/scan1").mkdir(parents=True)
    Path("scan2.png").rename("out/scan1/C.png")
    outcome = gramc("run stripes.gram N=**/[sC]*.png mu=4,30 -o out", status=2)
    assert "C.png is an input" in outcome.stderr
    assert list(Path("out").glob("**/result.*")) == []


@pytest.fixture
def channels(gramc):
    """Three signals with their rows interleaved, under labels that are no names for folders."""
    Path("signal.gram").write_text(SIGNAL)
    random = np.random.default_rng(1)
    states = np.repeat(random.integers(2, size=(3, 12)), 10, axis=1)
    signals = dict(zip(["../up", "A", "a"], random.poisson(1 + 20 * states), strict=True))
    rows = [f"{label},{signal[t]}\n" for t in range(120) for label, signal in signals.items()]
    Path("all.csv").write_text("channel,counts\n" + "".join(rows))
    return list(signals.values())


def test_scenes_share_their_fitted_params(gramc, channels):
    command = "run signal.gram y=all.csv:counts --by channel -o out"
    report, model = json.loads(gramc(f"{command} --json").stdout), api.load("signal.gram")
    mu = model.fit([{"y": signal} for signal in channels]).params["mu"]
    assert list(report["results"]) == ["_up", "A", "a_2"]
    for (name, own), signal in zip(report["results"].items(), channels, strict=True):
        assert own["params"]["mu"] == report["params"]["mu"] == pytest.approx(mu, abs=1e-3)
        expected = model.map({"y": signal, "mu": mu})["x"]
        assert np.array_equal(np.load(f"out/{name}/result.npz")["x"], expected)
    assert "0 done, 3 unchanged" in gramc(command).stdout
    alone = gramc("fit signal.gram y=all.csv:counts --by channel --json")
    assert json.loads(alone.stdout)["params"]["mu"] == pytest.approx(mu, abs=1e-3)


@pytest.mark.usefixtures("channels")
def test_a_bad_scene_or_table_is_left_out_of_the_fit(gramc):
    Path("all.csv").write_text(Path("all.csv").read_text() + "broken,-1\n")
    Path("other.csv").write_text("counts\n1\n")
    outcome = gramc("run signal.gram y=*.csv:counts --by channel", status=2)
    assert "error: all/broken: `y` holds -1" in outcome.stderr
    assert "error: other: there is no column `channel`" in outcome.stderr
    assert "3 done, 0 unchanged, 2 failed" in outcome.stdout


@pytest.mark.parametrize(
    ("name", "sizes", "pieces"),
    [("hdlc", {"t": 2**15}, 1), ("ising", {"i": 8, "j": 8}, 1), ("ising", {"i": 64, "j": 512}, 3)],
)
def test_draws_are_those_of_the_api_in_the_first_piece(gramc, name, sizes, pieces):
    given = " ".join(f"{axis}={size}" for axis, size in sizes.items())
    gramc(f"run {name} {given} --draws 99 --sweeps 2 --seed 7 -o out")
    [drawn] = np.load("out/result.npz").values()
    report = json.loads(Path("out/result.json").read_text())
    [first] = api.load(name).sample(sizes, draws=99 // pieces, sweeps=2, seed=7).values()
    assert report["diagnostics"].get("pieces", 1) == pieces
    assert np.array_equal(drawn[: len(first)], first)
    assert len({word.tobytes() for word in drawn}) == len(report["energy"]) == 99
