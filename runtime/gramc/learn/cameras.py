"""Fits a model that observes through a `Camera`, whose own params the likelihood cannot decide.

In come bound data sets and the fit for all other params. Out comes that fit, with the gain, the
offset and the share of strays, which come from moments of the data and of their residuals.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TypeVar

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import box_of, constant, evaluate, over
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields, Problem
from gramc.learn import photons
from gramc.learn.families import SCALED_POISSON
from gramc.learn.labels import lawful
from gramc.learn.photons import Exposure, Response
from gramc.learn.report import Fit
from gramc.learn.roles import entry_of, reads
from gramc.learn.space import Params
from gramc.learn.tiles import sampled
from gramc.solvers.tasks import solved
from gramc.solving import Options
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.program import Observation, Symbol

SWEEPS = 32  # for a draw whose residuals are as good as settled, though its borders may not be
MOST_ROUNDS = 6  # of measuring the noise again, with the edges of a draw taken out
NARROWER = 0.01  # the least fall in the noise's variance that is worth another round
# Blur and texture tie a pixel to its surroundings, whatever its class. Of the share of the residual
# variance that neighbours have in common, this much is taken for strays. On 36 labelled images,
# less gave a worse Brier score, and more lost nuclei once those were shrunk threefold.
STRAYS_BY_CORRELATION = 0.3
# For anything but clean photon counts. A pixel then says under 2.5 nats, which is less than
# two steps of border cost in `nuclei`, so that a hot column is no object.
FEWEST_STRAYS = 0.08
NEGLIGIBLE = 0.01  # a class's share of the sites, or the share of the variance that it explains
OUT_OF_REACH = 20.0  # sds of noise at least, between the data's one class and each other

AnyFit = TypeVar("AnyFit", bound=Fit)


class CameraFit:
    """One `Camera` observation of all the data sets."""

    def __init__(
        self,
        observation: Observation,
        problems: list[Problem],
        sample: list[Problem],
        names: list[str],
    ) -> None:
        self.observation, self.name, first = observation, observation.name, problems[0]
        mean, *own, _ = observation.arguments
        self.gain, self.offset, self.stray = (_fitted(first, each, names) for each in own)
        self.means = entry_of(mean) if entry_of(mean) in names else None
        self._file = first.data
        images = [np.asarray(each.data[self.name], np.float64) for each in sample]
        self._range = low, high = photons.sound_range(images)
        ends = (np.fmin.reduce, np.fmax.reduce)
        extremes = [end(each.data[self.name], axis=None) for each in problems for end in ends]
        self._defective = any(each < low or each > high for each in extremes)
        self.images = [self._sound(each) for each in images]
        if not any((~np.isnan(each)).any() for each in self.images):
            self.images = []
            return
        self._given = [
            None
            if name or each.sites or any(r.slots for r in each.reads)
            else constant(first, each)
            for name, each in zip((self.gain, self.offset), own, strict=False)
        ]
        given_means = self._given_means(first, names)
        self._exposure, self._first = Exposure(self.images, given_means), None
        if given_means:  # which are in the file's units
            gain, offset = (first.data[name] if name else 0 for name in (self.gain, self.offset))
            self._first = Response(float(gain), float(offset))
        self._measure(photons.white_noise(self.images))

    def _given_means(self, problem: Problem, names: list[str]) -> tuple[float, float] | None:
        mean = self.observation.arguments[0]
        if (name := entry_of(mean)) is None or name in names or name not in problem.data:
            return None
        return float(problem.data[name].min()), float(problem.data[name].max())

    def _measure(self, noise: photons.Noise) -> None:
        gain, offset = self._given
        self.noise, self.response = noise, self._exposure.response(noise, gain, offset, self._first)

    def _sound(self, image: Array) -> Array:
        low, high = self._range
        return np.where((image < low) | (image > high), np.nan, image) if self._defective else image

    def params(self, stray: float = 0.0) -> Params:
        found = self.response.gain, self.response.offset, stray
        pairs = zip((self.gain, self.offset, self.stray), found, strict=True)
        return {name: np.array(value, np.float64) for name, value in pairs if name}

    def for_a_fit(self, problem: Problem) -> Problem:
        """With no defective pixel and no strays, and the file's means read as photons."""
        gain, offset, _ = self.response
        plain = replace(
            self.observation, distribution=SCALED_POISSON, arguments=self.observation.arguments[:3]
        )
        observations = (plain if o.name == self.name else o for o in problem.program.observations)
        problem = replace(problem, program=replace(problem.program, observations=(*observations,)))
        data = self.params() | {self.name: self._sound(problem.data[self.name])}
        if self._given[1] is not None:
            data[self.name] = np.maximum(data[self.name], offset)
        if self.means:
            data[self.means] = offset + gain * self._file[self.means]
        return problem.with_data(data)

    def expected(self, problem: Problem, fields: Fields) -> Array:
        """The mean of each datum under some fields, with NaN where it reads off the grid."""
        found = np.full(problem.data[self.name].shape, np.nan)
        if (box := box_of(problem, self.observation.extent)) is not None:
            found[over(box)] = evaluate(problem, self.observation.arguments[0], box, fields)
        return found

    def narrowed(self, residuals: Sequence[Array]) -> bool:
        """Whether edges had passed for noise, in which case the response is measured again."""
        noise = photons.white_noise(residuals)
        settled = self.response.counts_photons or not (self.gain or self.offset)
        if settled or noise.variance >= (1 - NARROWER) * self.noise.variance:
            return False
        self._measure(noise)
        return True

    def strays(self, residuals: Sequence[Array], expected: Sequence[Array]) -> float:
        gain, offset, _ = self.response
        spreads = (np.sqrt(np.maximum(each - offset, gain)) for each in expected)
        shared = photons.correlation([r / s for r, s in zip(residuals, spreads, strict=True)])
        return max(STRAYS_BY_CORRELATION * shared, self.fewest_strays)

    @property
    def fewest_strays(self) -> float:
        return 0.0 if self.response.counts_photons and not self._defective else FEWEST_STRAYS

    def unlabelled_field(self, problems: list[Problem]) -> str | None:
        """The field whose symbol picks a fitted mean, unless labels say which class is which."""
        sites = self.observation.arguments[0].sites
        if not self.means or len(sites) != 1 or self._file[self.means].ndim != 1:
            return None
        name = sites[0].field
        return None if any(name in each.known | each.pinned for each in problems) else name

    def expect_scattered_classes(self) -> None:
        """Those pass for noise, so it is measured within the dark values and the bright ones."""
        parts = photons.two_parts(photons.present(self.images))
        variance = float(photons.present(each - each.mean() for each in parts).var())
        self._measure(self.noise._replace(variance=variance, error=0.0))

    def take_one_class(self, fit: Fit, first: Symbol) -> None:
        """The first class gets the data's mean, and the others are put out of their reach."""
        assert self.means
        gain, offset, _ = self.response
        mean = self._exposure.mean
        light, brightest = max(mean - offset, gain), photons.present(self.images).max() - offset
        # Two Poisson classes part above the geometric mean of their rates.
        gap = max(OUT_OF_REACH * math.sqrt(gain * light), brightest**2 / light)
        fit.params |= {self.means: mean + gap * np.arange(len(self._file[self.means]))}
        fit.standard_errors.pop(self.means, None)
        fit.log_likelihood = None
        fit.notes.append(
            f"`{self.name}` shows only one class, which is taken for `{first}`. "
            f"The rest of `{self.means}` is set out of its reach."
        )


def _fitted(problem: Problem, argument: Formula, names: list[str]) -> str | None:
    """The fitted param that an argument is, if it is one."""
    for name in (name for name in names if reads(argument, name)):
        if entry_of(argument) != name or problem.data[name].ndim:
            raise DataError(
                f"`{name}` can be fitted in a Camera only as a single number that is its whole "
                "gain, offset or stray. Give its value."
            )
        return name
    return None


def _drawn(problem: Problem, options: Options) -> Fields:
    if not problem.free:
        return {}
    fields = solved("sample", problem, replace(options, sweeps=SWEEPS)).fields
    return {name: each[0] for name, each in fields.items()}


def _forms_regions(problem: Problem, name: str, options: Options) -> bool:
    """Whether the model makes neighbouring sites of a field alike."""
    labels = _drawn(problem.prior(), options)[name].astype(np.float64)
    return (
        np.ptp(labels) == 0 or photons.correlation([labels - (problem.symbols(name) - 1) / 2]) > 0
    )


def _name_classes(
    camera: CameraFit, fit: Fit, sample: list[Problem], expected: list[Array], options: Options
) -> None:
    """With no labels, nothing in the likelihood says which class is which. So where the fit finds
    only one, it is the first; and where the first is the lesser of two, a note says so."""
    if not (name := camera.unlabelled_field(sample)):
        return
    symbols, means = sample[0].program.fields[name].symbols, fit.params[str(camera.means)]
    drawn = photons.present(expected)
    shares = np.equal.outer(means, drawn).mean(axis=1)
    if shares.max() > 1 - NEGLIGIBLE or drawn.var() < NEGLIGIBLE * camera.noise.variance:
        lowest = [
            solved("map", each.with_data(fit.params), options).fields[name] for each in sample
        ]
        if np.ptp(photons.present(lowest)) == 0:
            camera.take_one_class(fit, symbols[0])
            return
    if len(means) == 2 and shares[1] > shares[0]:
        digits = 3 + max(0, int(np.log10(np.abs(means).max() / np.ptp(means))))
        fit.notes.append(
            f"`{symbols[1]}`, the {'brighter' if means[1] > means[0] else 'darker'} class, takes "
            f"{shares[1]:.0%} of `{name}`. If you meant the other class, give "
            f"`{camera.means}={means[1]:.{digits}g},{means[0]:.{digits}g}`."
        )


def _fitted_with(
    cameras: list[CameraFit],
    estimate: Callable[[list[Problem], list[str]], AnyFit],
    problems: list[Problem],
    sample: list[Problem],
    names: list[str],
    options: Options,
) -> AnyFit:
    def prepared(problem: Problem) -> Problem:
        return reduce(lambda each, camera: camera.for_a_fit(each), cameras, problem)

    def refitted() -> AnyFit:
        return estimate([*map(prepared, problems)], names)

    if problems[0].free_reals or not cameras:  # draws of real fields would cost more than the run
        fit = refitted()
        for camera in cameras:
            fit.params |= camera.params(camera.fewest_strays)
        return fit
    for camera in cameras:
        if (name := camera.unlabelled_field(sample)) and photons.is_featureless(camera.images):
            if not _forms_regions(sample[0], name, options):
                camera.expect_scattered_classes()
            elif names == [camera.means] and len(cameras) == 1:
                (fit := estimate(problems, [])).params = camera.params(camera.fewest_strays)
                camera.take_one_class(fit, sample[0].program.fields[name].symbols[0])
                return fit
    fit = refitted()
    for left in reversed(range(MOST_ROUNDS)):
        fitted = [worked_out(prepared(each).with_data(fit.params)) for each in sample]
        draws = [(each, _drawn(each, options)) for each in fitted]
        expected = [[camera.expected(*draw) for draw in draws] for camera in cameras]
        pairs = zip(cameras, expected, strict=True)
        residuals = [[*map(np.subtract, camera.images, means)] for camera, means in pairs]
        if not (left and any([*map(CameraFit.narrowed, cameras, residuals)])):
            break
        if fit.method != "em" or not fit.approximate:  # or else there was no doubt to lessen
            fit = refitted()
    for camera, means, rest in zip(cameras, expected, residuals, strict=True):
        fit.params |= camera.params(strays := camera.strays(rest, means))
        _name_classes(camera, fit, fitted, means, options)
        if strays and camera.stray:
            fit.log_likelihood = None  # which was that of a model with none
    return fit


def with_cameras(
    estimate: Callable[[list[Problem], list[str]], AnyFit],
    declarations: Declarations,
    problems: list[Problem],
    names: list[str],
    options: Options,
) -> AnyFit:
    """`estimate` fits some params by their likelihood. The `options` are for draws."""
    began, observed = time.perf_counter(), problems[0].program.observations
    if not (observations := [each for each in observed if each.distribution == "Camera"]):
        return estimate(problems, names)
    sample = [lawful(each, options)[0] for each in sampled(declarations, problems)]
    every = [CameraFit(each, problems, sample, names) for each in observations]
    own = {name for each in every for name in (each.gain, each.offset, each.stray) if name}
    others, cameras = [name for name in names if name not in own], [c for c in every if c.images]
    fit = _fitted_with(cameras, estimate, problems, sample, others, options)
    fit.params = {name: problems[0].data[name] for name in names} | fit.params
    return replace(fit, seconds=time.perf_counter() - began)
