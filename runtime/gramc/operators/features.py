"""`features` and `blob_features`: what a classifier is told about each site of an image.

In comes an image. Out come maps along a new last axis, which are the same in any gain and offset.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.operators.arguments import Arguments
from gramc.operators.jets import MAPS, Maps
from gramc.operators.neighbourhoods import Neighbourhoods
from gramc.operators.roundness import flux_maps, vote_maps
from gramc.operators.survey import Sample, Survey, neighbourhoods
from gramc_compiler.feature_maps import BLOB_SCALES, SCALES, SHAPE_MAPS
from gramc_compiler.ir.program import Border

# These were picked by cross-validation on labelled nuclei. Heights are in the blobs' brightness:
_LEAST_TOP, _OUTLINE = 0.35, 0.45
# and lengths in their radius:
_OUTLINE_SCALES, _DEEPEST = (0.2, 0.5), 2.0
_FARTHEST = 6.0  # that any map reads, beside its own scale's Gaussian


def features(given: Arguments, values: Array, threads: int, borders: Sequence[Border]) -> Array:
    """Both operators, as the language calls them. Each draw is an image of its own."""
    near, scales = neighbourhoods(given, borders, threads), scales_of(given)
    blobs, shape = given.operator == "blob_features", values.shape[-len(borders) :]
    count = MAPS * len(scales) + SHAPE_MAPS * blobs
    if given.result_shape != (*shape, count):
        raise given.fault("scales", f"give {count} maps, not {given.result_shape[-1]}")
    found = []
    for image in values.reshape(-1, *shape):
        if survey := given.values.get("survey"):
            image = survey.standardised(image, near)
        else:
            survey = (sample := Sample(given, image.__getitem__, shape, near)).survey()
            whole = sample.patches[0].shape == shape  # whose spikes are gone already
            image = (
                survey.levelled(sample.patches[0]) if whole else survey.standardised(image, near)
            )
        maps = Maps(count, shape, image.dtype.type)
        if blobs:
            _add_blob_maps(maps, image, scales, survey, near)
        else:
            for sigma in scales:
                _add_jet(maps, image, sigma, near)
        found.append(maps.images)
    stack = found[0][None] if len(found) == 1 else np.array(found)
    return np.moveaxis(stack, 1, -1).reshape(*values.shape, count)


def scales_of(given: Arguments) -> list[float]:
    if "scales" not in given:
        return list(SCALES if given.operator == "features" else BLOB_SCALES)
    scales = given.array("scales")
    if scales.ndim != 1 or scales.min() <= 0:
        raise given.fault("scales", "must be a list of numbers above 0")
    return [float(each) for each in scales]


def feature_reach(given: Arguments, axes: int) -> list[int]:
    """In sites along each axis. That of `blob_features` depends on the image's survey."""
    length = 4 * max(scales_of(given))
    if given.operator == "blob_features":
        survey: Survey = given.values.get("survey") or Survey(0, 1, 0)
        length = max(length, _FARTHEST) * survey.radius + 16 * survey.finest
    steps = neighbourhoods(given, ["mirrored"] * axes, 1).steps(length)
    return [math.ceil(each) + 4 for each in steps]  # spikes reach 3 sites, and differences 1


def _add_jet(maps: Maps, image: Array, sigma: float, near: Neighbourhoods) -> Array:
    return maps.add_jet(near.smoothed(image, sigma), max(sigma, near.finest), near)


def _add_blob_maps(
    maps: Maps, image: Array, scales: list[float], survey: Survey, near: Neighbourhoods
) -> None:
    radius, near = survey.radius, replace(near, finest=survey.finest)
    # Heights are relative to the brightest blob nearby, so that dim ones look like bright ones.
    soft = near.smoothed(image, radius / 6)
    top = near.smoothed(near.highest(soft, radius), radius / 3)
    np.maximum(top, max(_LEAST_TOP, survey.faintest), out=top)
    share = 1 / top
    for scale in scales:
        jet = _add_jet(maps, image, scale * radius, near)
        jet *= share
    maps.add(np.log(top))
    maps.add(near.smoothed(near.lowest(soft, radius), radius / 3) * share)
    dilated, eroded = near.highest(soft, radius / 2), near.lowest(soft, radius / 2)
    closed, opened = near.lowest(dilated, radius / 2), near.highest(eroded, radius / 2)
    for each in (dilated, eroded, closed, opened):
        maps.add(each * share)
    # A rough outline, and the depth within it, show the neck between two blobs of even brightness.
    inside = ((near.smoothed(image, radius / 10) * share - _OUTLINE) * 5 + 0.5).clip(0, 1)
    for scale in _OUTLINE_SCALES:
        _add_jet(maps, inside, scale * radius, near)
    depths = near.depths(soft * share > _OUTLINE, _DEEPEST * radius) / np.float32(radius)
    maps.add_jet(near.smoothed(depths, 0.15 * radius), radius / 2, near)
    maps.add(depths / np.maximum(near.highest(depths, 0.7 * radius), 0.1))
    for make in (flux_maps, vote_maps):
        for each in make(image, share, radius, near):
            maps.add(each)
