"""PETSIRD files, against its makers' own helpers, which take one event at a time."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from gramc import DataError
from gramc.io import coincidences
from gramc.io.loaded import Request
from gramc.io.read import read

petsird = pytest.importorskip("petsird")
helpers, geometry, generator = (
    pytest.importorskip(f"petsird.helpers{name}") for name in ("", ".geometry", ".generator")
)
RING = replace(
    generator.mtype0_def,
    num_crystals_per_module=(1, 2, 2),
    num_modules_along_ring=4,
    number_of_event_energy_bins=2,
)
INSERT = replace(generator.mtype1_def, num_crystals_per_module=(1, 1, 3), num_modules_along_ring=3)
MIDDLE = 2  # the generator's crystals begin where their middles should be
MOVE = petsird.RigidTransformation(matrix=np.eye(3, 4, dtype=np.float32) + np.eye(3, 4, 3, "f4"))


def scanner_of(*modules):
    scanner = generator.get_scanner_info(modules)
    given, random = scanner.detection_efficiencies, np.random.default_rng(0)
    given.calibration_factor = 3
    for each in given.detection_bin_efficiencies:
        each[:] = random.uniform(0.5, 1, len(each)).tolist()
    return scanner


def written(path, scanner, prompts, *blocks):
    events = petsird.TimeBlock.EventTimeBlock(petsird.EventTimeBlock(prompt_events=prompts))
    with petsird.BinaryPETSIRDWriter(str(path := path / "scan.petsird")) as writer:
        writer.write_header(petsird.Header(scanner=scanner))
        writer.write_time_blocks([events, *blocks])
    return lambda part: read(Request(path, part)).array


def event(first, second, tof=0):
    return petsird.CoincidenceEvent(detection_bins=[first, second], tof_idx=tof)


def place(scanner, kind, number):
    expanded = helpers.expand_detection_bin(scanner, kind, number)
    corners = geometry.get_detecting_box(scanner, kind, expanded).corners
    return np.mean([each.c for each in corners], axis=0)[::-1] - (MIDDLE, 0, 0)


def test_events_lie_between_their_crystals(tmp_path):
    scanner = scanner_of(RING, INSERT)
    part = written(tmp_path, scanner, [[[event(45, 6, 1)]], [[event(7, 63)], [event(8, 0, 4)]]])
    ends = {"start": [(0, 45), (1, 7), (1, 8)], "end": [(0, 6), (0, 63), (1, 0)]}
    for name, bins in ends.items():
        assert np.allclose(part(name), [place(scanner, *each) for each in bins], atol=1e-3)
    assert np.allclose(part("tof"), [-800 + 1.5 * 1600 / 11, 0, 240])
    with pytest.raises(DataError, match="`tofResolution` gives widths from 6 to 1000"):
        part("tof_fwhm")


@pytest.mark.parametrize(("bins", "timing"), [(11, (9, 1600 / 11)), (1, (0, 0))])
def test_timing(tmp_path, bins, timing):
    part = written(tmp_path, scanner_of(replace(RING, number_of_tof_bins=bins)), [[[event(9, 1)]]])
    assert (part("tof_fwhm"), part("tof_width")) == pytest.approx(timing)


@pytest.mark.parametrize(("most", "within"), [(10**6, 1e-5), (400, 0.05)])
def test_pairs_carry_all_the_efficiency(tmp_path, monkeypatch, most, within):
    monkeypatch.setattr(coincidences, "MOST_PAIRS", most)
    scanner, expected = scanner_of(RING, INSERT), 0
    bins = [(k, n) for k in (0, 1) for n in range(helpers.get_num_detection_bins(scanner, k))]
    places = {each: place(scanner, *each) for each in bins}
    for second, first in itertools.combinations(bins, 2):
        types, numbers = zip(first, second, strict=True)
        efficiency = helpers.get_detection_efficiency(scanner, types, *numbers)
        expected += efficiency * np.linalg.norm(places[first] - places[second])
    part = written(tmp_path, scanner, [])
    lengths = np.linalg.norm(part("pair_start") - part("pair_end"), axis=1)
    assert len(lengths) <= most
    assert lengths @ part("pair_efficiency") == pytest.approx(expected, rel=within)


@pytest.mark.parametrize(
    ("prompts", "blocks", "part", "message"),
    [
        ([event(9, 1)], [], "strat", "Did you mean `start`"),
        ([], [], "start", "no prompt events"),
        ([event(64, 1)], [], "end", "the header lacks"),
        ([event(9, 1, 11)], [], "tof", "the header lacks"),
        ([], [{"transform": MOVE}, {}], "start", "bed moves"),
    ],
)
def test_refusals(tmp_path, prompts, blocks, part, message):
    beds = (petsird.BedMovementTimeBlock(**each) for each in blocks)
    blocks = map(petsird.TimeBlock.BedMovementTimeBlock, beds)
    with pytest.raises(DataError, match=message):
        written(tmp_path, scanner_of(RING), [[prompts]], *blocks)(part)


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    part = written(tmp_path, scanner_of(RING), [[[event(9, 1)] * 100]])
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(DataError, match="cannot be read"):
        part("start")
