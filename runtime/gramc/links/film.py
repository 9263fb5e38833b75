"""Dots in time: their frames, and what the film's two ends do to a curve's start and stop.

Curves begin at a steady rate, also before the film does, so its first frames hold the starts of all
that were under way. A step that would pass the last frame is seen as a stop.
"""

from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array, first_index, numbers
from gramc.links.law import Law
from gramc.links.scene import Scene
from gramc_compiler.errors import DataError
from gramc_compiler.visual.form import ROOT, Visual


def frames_of(name: str, value: Any, count: int) -> Array:
    found = numbers(name, value) if np.size(value) else np.zeros(0)
    if found.shape != (count,):
        raise DataError(f"`{name}` has shape {found.shape}, but there are {count:,} dots")
    if not (whole := (np.abs(found) < 2**53) & (found == np.floor(found))).all():
        raise DataError(
            f"`{name}` holds {found[~whole][0]:g} at {first_index(~whole)}; a frame is a whole "
            "number, so divide times by the interval between frames, and round"
        )
    return found.astype(np.int64)


def stride_of(visual: Visual, frames: Array) -> int:
    """The interval at which the film was sampled, where a grammar would take that for misses."""
    if all(step.frames == 1 for step in visual.steps) or not len(frames):
        return 1
    stride = int(np.gcd.reduce(frames - frames[0]))
    return stride if stride > 1 and np.ptp(frames) > stride else 1


def in_film(frames: Array, length: int | None = None) -> Array:
    """[dot, 2]: the frames before each dot's, and after it. A film of a `length` begins at 0."""
    if length is None and len(frames):
        frames, length = frames - frames.min(), int(np.ptp(frames)) + 1
    return np.column_stack([frames, (length or 0) - 1 - frames])


class Margins(NamedTuple):
    """Each by the number of frames to an end of the film, whose last row holds for all further."""

    starts: Array  # [frames before, start]: its rate, in units of that at which curves begin
    stops: Array  # [frames after, kind]: the probability of being seen no more
    early: Array  # [length of the film]: how many frames' worth of children were under way

    def start_costs(self, frames: Array) -> Array:
        """[dot, start]: −log of the probability of its frame."""
        last, length = len(self.early) - 1, frames.sum(axis=1) + 1
        whole = np.log(length + self.early[np.minimum(length, last)])
        return np.asarray(whole[:, None] - np.log(self.starts)[np.minimum(frames[:, 0], last)])

    def stop_chances(self, frames: Array) -> Array:
        """[dot, kind]."""
        return np.asarray(self.stops[np.minimum(frames[:, 1], len(self.stops) - 1)])


def margins_of(law: Law) -> Margins:
    steps, starts = law.sources != ROOT, law.sources == ROOT
    lengths = np.array([step.frames for step in law.visual.steps], np.int64)
    leaving = np.zeros((len(lengths), len(law.stops)))
    leaving[np.arange(len(lengths)), law.sources[steps]] = law.chances[steps]
    beyond = (lengths > np.arange(lengths.max(initial=0) + 1)[:, None]) @ leaving
    under_way = beyond @ law.visits()[law.targets[starts]].T
    shares = law.chances[starts] / (law.chances[starts].sum() or 1)
    early = np.append(0, (under_way @ shares).cumsum()[:-1])
    return Margins(1 + under_way, law.stops + beyond, early)


def margin_costs(law: Law) -> Array:
    """[frames, column]: for each production the cost of a stop, then of a start; then `early`."""
    margins = margins_of(law)
    starts = np.ones((len(margins.early), len(law.targets)))
    starts[:, law.sources == ROOT] = margins.starts
    with np.errstate(divide="ignore"):
        costs = -np.log(np.hstack([margins.stops[:, law.targets], starts]))
    return np.ascontiguousarray(np.column_stack([costs, margins.early]))


def stop_chances(law: Law, scene: Scene) -> Array:
    """[dot, kind], with or without frames."""
    if scene.frames is None:
        return np.broadcast_to(law.stops, (len(scene), len(law.stops)))
    return margins_of(law).stop_chances(scene.frames)
