"""`rays` beside parallelproj, and `pet_list` on a ring scanner's events."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gramc
from benchmarks.measure import WALL, Figure, Table, apart, race, timed
from benchmarks.parallelproj import LIBRARY, Peer
from gramc.demos.list_mode import LENGTH, TOF_FWHM, ring_events, ring_scan
from gramc.demos.tomography import nrmse
from gramc.operators import make_operator

SHAPE = (71, 215, 215)
VOXEL = LENGTH / SHAPE[0]
EVENTS, MANY_EVENTS = 2_000_000, 10_000_000
WEIGHT = 0.3


def _projections(events, timing):
    random = np.random.default_rng(0)
    lines = {"start": events["start"], "end": events["end"], "voxel": VOXEL} | timing
    peer, two = Peer(SHAPE, **lines), _projector(lines, 2)
    ordering, one = timed(partial(_projector, lines, 1))
    for way, given in (("forward", random.random(SHAPE)), ("adjoint", random.random(EVENTS))):
        jobs = [partial(getattr(each, way), given) for each in (peer, one, two)]
        theirs, ours, shared = race(jobs[:1], 1, WALL) + race(jobs[1:], 5, WALL)
        yield {
            "Projection": way + ", time of flight" * bool(timing),
            "Million events a second": EVENTS / ours / 1e6,
            "parallelproj": EVENTS / theirs / 1e6,
            "Ratio": Figure(theirs / ours, least=10),
            "Two threads against one": Figure(ours / shared, least=1.7),
            "A first projection, with the ordering, s": ordering,
        }


def _projector(lines, threads):
    """After one projection, which orders the events."""
    operator = make_operator("rays", lines, SHAPE, (EVENTS,), threads)
    operator.forward(np.zeros(SHAPE))
    return operator


def rays(_):
    if not LIBRARY:
        yield "PARALLELPROJ_C_LIB does not name parallelproj's C library, so this is left out."
        return
    events = ring_events(EVENTS, 0)
    timings = {}, {"tof": events["tof"], "tof_fwhm": TOF_FWHM}
    yield Table(
        f"{EVENTS:,} events in random order, through {SHAPE[::-1]} voxels, on one thread.",
        (row for timing in timings for row in _projections(events, timing)),
    )


def _solved(path):
    """In a process of its own, whose peak of memory is the run's."""
    data = dict(np.load(path)) | {"weight": WEIGHT}
    seconds, found = timed(partial(gramc.load("pet_list").map, data), WALL)
    status = Path("/proc/self/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return seconds, peak, found["activity"], found.diagnostics


def _reconstruction(events):
    scan, model = ring_scan(events, 0, SHAPE, 20_000_000), gramc.load("pet_list")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "scan.npz", **scan.data)
        seconds, peak, image, diagnostics = apart(_solved, path)
    data = scan.data | {"weight": WEIGHT}
    early = model.map(data, sweeps=10)["activity"]
    limit = model.map(data, sweeps=40, start={"activity": image})["activity"]
    return {
        "Events": events,
        "Seconds": seconds,
        "Peak memory, GB": Figure(peak, most=1.5),
        "Passes": Figure(diagnostics["sweeps"], most=30),
        "From its limit": Figure(nrmse(image, limit), ".2%"),
        "After 10 passes": Figure(nrmse(early, limit), ".2%", most=0.01),
    }


def list_mode(_):
    yield Table(
        f"`pet_list` on {SHAPE[::-1]} voxels at a weight of {WEIGHT}, with time of flight, a point "
        "spread and attenuation, on all threads.",
        map(_reconstruction, (MANY_EVENTS,)),
    )
