"""Dots in frames: energies against a closed form, links against enumeration, and fits."""

import itertools
import math
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import multivariate_t, special_ortho_group

import gramc
from benchmarks import scenes
from gramc.links.box import log_volume
from gramc.links.scenes import link_f1
from gramc_compiler.errors import DataError, SourceError
from links.brute_force import neighbours, paths_of
from links.films import film
from links.test_against_brute_force import _assert_links

TRACKS = gramc.load("tracks")
GIVEN = {"diffusing": 0.2, "directed": 0.3, "stray": 0.4, "end": 0.2, "miss": 0.3}
GIVEN |= {"step": 0.5, "speed": 0.8, "keep": 0.9, "wobble": 0.3, "tail": 6}
STEPS = {k: 0.8 * 0.7 * 0.3 ** (k - 1) for k in (1, 2, 3)}  # by the frames that they take
FRAMES = np.array([0, 0, 1, 2, 2, 4])
DOTS = np.array([[0, 0, 0], [1, 1, 0], [0.6, 0.3, 0.3], [1.2, 0.5, 0.4], [-3, 4, 3], [4, 3, -2]])


def _student(offset, sd):
    dim, tail = len(offset), GIVEN["tail"]
    freedom = tail + 3 - dim
    return multivariate_t(np.zeros(dim), tail * sd**2 / freedom, freedom).pdf(offset)


def _weight(dots, path):
    """Of one track under `tracks`, or of a stray spot."""
    times, length = FRAMES[list(path)], FRAMES.max() + 1
    gaps = np.diff(times)
    if not set(gaps) <= STEPS.keys():
        return 0.0
    stop = 1 - sum(STEPS.values())

    def past(frames):
        return sum(chance for k, chance in STEPS.items() if k > frames)

    # A track has 1/stop spots, and each from before the film may have a step that lands in it.
    early = sum(past(frame) for frame in range(length)) / stop * 0.5 / 0.9
    place = math.exp(-log_volume(dots)) / (length + early)
    moves = np.diff(dots[list(path)], axis=0)
    walk = flight = 1.0
    for n, (move, k) in enumerate(zip(moves, gaps, strict=True)):
        walk *= _student(move, GIVEN["step"] * k**0.5)
        expected = GIVEN["keep"] * moves[n - 1] / gaps[n - 1] if n else 0
        flight *= _student(move - k * expected, k * GIVEN["wobble" if n else "speed"])
    ends = (1 + past(times[0]) / stop) * (stop + past(length - 1 - times[-1]))
    track = (0.2 * walk + 0.3 * flight) * ends * math.prod(STEPS[k] for k in gaps)
    return place * (track + 0.4 * (len(path) == 1))


@cache
def _enumerated(dim):
    """Every `next` that moves on in time, and its weight."""
    later = [[-1, *np.flatnonzero(frame < FRAMES)] for frame in FRAMES]
    rows = np.array(list(itertools.product(*later)))
    rows = rows[[len({*row[row >= 0]}) == (row >= 0).sum() for row in rows]]
    weight = cache(lambda path: _weight(DOTS[:, :dim], path))
    groupings = [list(map(tuple, paths_of(row))) for row in rows]
    return rows, np.array(
        [0.1 * math.factorial(len(each)) * math.prod(map(weight, each)) for each in groupings]
    )


def _small(dim):
    return {"dots": DOTS[:, :dim], "frame": FRAMES}


@pytest.mark.parametrize("dim", [2, 3])
def test_energies_are_those_of_the_closed_form(dim):
    rows, weights = _enumerated(dim)
    for row, weight in zip(rows[::7], weights[::7], strict=True):
        found = TRACKS.score(_small(dim) | GIVEN | {"next": row}).energy
        assert math.exp(-found) == pytest.approx(weight, rel=1e-4, abs=0)


@pytest.mark.parametrize("dim", [2, 3])
def test_every_method_agrees_with_enumeration(dim):
    (rows, weights), data = _enumerated(dim), _small(dim) | GIVEN
    linked = neighbours(rows, weights / weights.sum())
    _assert_links(TRACKS.mean(data), linked, 1e-4)
    _assert_links(TRACKS.mean(data, method="metropolis", sweeps=600, seed=0), linked, 0.04)
    _assert_links(TRACKS.mean(data, method="bp"), linked, 0.15)
    assert TRACKS.map(data, method="bp")["next"].tolist() == rows[weights.argmax()].tolist()


def test_no_link_goes_back_in_time_or_stays_in_a_frame():
    for row in ([1, -1, -1, -1, -1, -1], [-1, -1, 0, -1, -1, -1], [5, -1, -1, -1, -1, -1]):
        assert TRACKS.score(_small(2) | GIVEN | {"next": row}).energy == math.inf


def test_diffusion_misses_and_clutter_are_fitted_without_labels():
    data, truth = film(60, 20, step=0.06, miss=0.15, clutter=0.2, seed=1)
    found = TRACKS.mean(data)
    assert link_f1(found["next"], truth) > 0.93
    assert found.params["step"] == pytest.approx(0.06, rel=0.12)
    assert found.params["miss"] == pytest.approx(0.15, abs=0.04)
    strays = np.setdiff1d(np.flatnonzero(truth < 0), truth)
    assert (found["curve"][strays] < 0).mean() > 0.75


def test_diffusion_in_heavy_clutter_is_not_called_directed():
    data, truth = film(40, 15, step=0.05, miss=0.1, clutter=2, seed=9)
    found = TRACKS.mean(data)
    assert found.params["step"] == pytest.approx(0.05, rel=0.12)
    assert (found["kind"][truth >= 0] == 0).mean() > 0.9


def test_the_evidence_of_a_fit_is_near_the_energy_of_a_plain_film():
    data, truth = film(10, 20, step=0.005, seed=5)
    fit = TRACKS.fit(data)
    energy = TRACKS.score(data | fit.params | {"next": truth}).energy
    assert fit.diagnostics["log_evidence"] == pytest.approx(-energy, abs=1)


def test_a_crowded_film_keeps_the_links_that_raise_the_expected_f1():
    data, truth = film(100, 8, step=0.4, seed=1)
    found = TRACKS.mean(data)
    surer = np.where(found["link"] > 0.4, found["next"], -1)
    assert link_f1(found["next"], truth) > link_f1(surer, truth)


def test_directed_tracks_are_told_from_diffusing_ones():
    data, truth = film(60, 15, step=[0.08, 0.01], speed=[0, 0.3], turn=0.1, seed=2)
    found = TRACKS.mean(data)
    assert link_f1(found["next"], truth) > 0.97
    for path in (path for path in paths_of(truth) if len(path) > 7):
        speed = np.linalg.norm(data["dots"][path[-1]] - data["dots"][path[0]]) / len(path)
        assert np.median(found["kind"][path]) == (speed > 0.15)


@pytest.mark.parametrize("dim", [2, 3])
def test_links_do_not_depend_on_how_the_film_is_written(dim):
    data, _ = film(40, 12, step=0.15, miss=0.1, clutter=0.1, dim=dim, seed=3)
    dots, frame, first = data["dots"], data["frame"], TRACKS.mean(data)
    turn = special_ortho_group.rvs(dim, random_state=0)
    for unit, other in [
        (1e-6, {"dots": dots * 1e-6, "frame": frame - 500}),
        (1e4, {"dots": dots * 1e4 + 1e8, "frame": 5.0 * frame + 3}),
        (1, {"dots": dots @ turn, "frame": frame}),
    ]:
        found = TRACKS.mean(other)
        assert link_f1(found["next"], first["next"]) > 0.995
        assert found.params["step"] == pytest.approx(unit * first.params["step"], rel=0.02)
    order = np.random.default_rng(0).permutation(len(dots))
    found = TRACKS.mean({"dots": dots[order], "frame": frame[order]})
    assert np.mean(np.append(order, -1)[found["next"]] == first["next"][order]) > 0.995


@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_every_component_of_a_fitted_drift_follows_the_units(unit):
    model = gramc.load(Path(__file__).parents[1] / "benchmarks" / "models" / "drifters.gram")
    data = scenes.drifters((600,), np.random.default_rng(0))[0]
    found = model.fit(data | {"dots": unit * data["dots"]}).params
    assert found["flow"] == pytest.approx(unit * scenes.FLOW, rel=0.1)
    assert found["jostle"] == pytest.approx(unit * scenes.JOSTLE, rel=0.1)


def test_threads_change_nothing():
    data = film(500, 24, step=0.1, seed=4)[0] | GIVEN | {"step": 0.1, "speed": 0.1, "wobble": 0.1}
    one, two = (TRACKS.mean(data, threads=threads) for threads in (1, 2))
    assert np.array_equal(one["link"], two["link"])
    assert one.energy == two.energy


def test_a_drawn_film_gives_its_params_back():
    model = gramc.compile(f"param box = 60\nparam frames = 30\n{TRACKS.source.text}")
    drawn = model.simulate(GIVEN | {"n": 1500}, seed=0)
    assert set(drawn["frame"]) == set(range(30))
    fitted = model.fit({name: drawn[name] for name in ("dots", "frame", "next")}).params
    for name in ("step", "miss", "end", "wobble"):
        assert fitted[name] == pytest.approx(GIVEN[name], rel=0.25)


@pytest.mark.parametrize("frames", [[], [7], [3] * 30, [*range(0, 2900, 100), 1]])
def test_films_with_next_to_nothing_to_link(frames):
    dots = np.random.default_rng(0).random((len(frames), 2))
    assert (TRACKS.mean({"dots": dots, "frame": frames})["next"] >= 0).sum() <= 1


def test_mistakes_with_frames_are_named():
    with pytest.raises(DataError, match="`dots` needs `frame`"):
        TRACKS.mean({"dots": DOTS})
    with pytest.raises(DataError, match="a frame is a whole number"):
        TRACKS.mean({"dots": DOTS, "frame": FRAMES / 10})
    with pytest.raises(DataError, match="there are 6 dots"):
        TRACKS.mean({"dots": DOTS, "frame": FRAMES[1:]})
    with pytest.raises(SourceError, match="`after` counts frames"):
        gramc.compile(TRACKS.source.text.replace(" at frame[n]", ""))
