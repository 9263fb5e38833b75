"""A made-up scan by a ring of detectors, event by event, and its reconstruction by `pet_list`.

In comes a seed. Out come a picture and the figures that were measured.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

import gramc
from gramc.backend.arrays import Array
from gramc.demos import Demo
from gramc.demos.tomography import nrmse
from gramc.operators.geometry import centred
from gramc.operators.profiles import SIGMA_PER_FWHM
from gramc.pictures.panels import Panel, side_by_side

RADIUS, LENGTH = 380.0, 197.0  # of the ring, in mm
TOF_FWHM, FWHM = 57.0, 4.5  # 380 ps; and the point spread
WATER = 0.0096  # attenuation a mm
# Each ellipsoid's centre, half axes and added activity: a body, hot spheres, and a cold one.
BODY = ((0, 0, 0), (130, 110, 150), 1.0)
PHANTOM = (
    BODY,
    ((0, -40, -70), (22, 22, 22), 3.0),
    ((0, 45, -50), (14, 14, 14), 3.0),
    ((0, 55, 30), (9, 9, 9), 3.0),
    ((45, 0, 0), (16, 16, 16), 3.0),
    ((0, -20, 65), (30, 30, 30), -1.0),
)
Ellipsoid = tuple[tuple[int, ...], tuple[int, ...], float]


@dataclass(frozen=True)
class ListScan:
    truth: Array
    data: dict[str, Any]


def activity_at(points: Array, phantom: tuple[Ellipsoid, ...] = PHANTOM) -> Array:
    found = np.zeros(points.shape[:-1])
    for centre, axes, level in phantom:
        scaled = (points - centre) / axes
        found += level * (np.einsum("...i,...i", scaled, scaled) < 1)
    return found


def chords(start: Array, end: Array, ellipsoid: Ellipsoid) -> Array:
    """The length of each line within an ellipsoid."""
    place, way = (start - ellipsoid[0]) / ellipsoid[1], (end - start) / ellipsoid[1]
    a, b, c = (way * way).sum(-1), (place * way).sum(-1), (place * place).sum(-1) - 1
    return np.asarray(
        2 * np.sqrt(np.maximum(b * b - a * c, 0)) / a * np.linalg.norm(end - start, axis=-1)
    )


def to_the_ring(points: Array, random: np.random.Generator) -> tuple[Array, Array, Array]:
    """Lines through points, evenly among the directions that the ring could record; each line's
    ends on the ring's cylinder, and its point's distance from its middle."""
    steepest = LENGTH / math.hypot(LENGTH, 2 * math.sqrt(RADIUS**2 - max(BODY[1]) ** 2))
    rise, turn = random.uniform(-1, 1, (2, len(points))) * [[steepest], [math.pi]]
    level = np.sqrt(1 - rise**2)
    way = np.column_stack([rise, level * np.sin(turn), level * np.cos(turn)])
    tof = (points[:, 1:] * way[:, 1:]).sum(axis=1) / level**2
    half = np.sqrt(tof**2 + (RADIUS**2 - (points[:, 1:] ** 2).sum(axis=1)) / level**2)
    return points - (tof + half)[:, None] * way, points - (tof - half)[:, None] * way, tof


def ring_events(count: int, seed: int, water: float = WATER) -> dict[str, Array]:
    """By following pairs of photons, with no projector."""
    random, pieces = np.random.default_rng(seed), list[list[Array]]()
    reach = np.minimum(BODY[1], (LENGTH / 2, np.inf, np.inf))
    while sum(len(each[2]) for each in pieces) < count:
        points = random.uniform(-1, 1, (200_000, 3)) * reach
        points = points[random.uniform(0, 4, len(points)) < activity_at(points)]
        points += random.normal(0, FWHM * SIGMA_PER_FWHM, points.shape)
        start, end, tof = to_the_ring(points, random)
        kept = np.maximum(np.abs(start[:, 0]), np.abs(end[:, 0])) < LENGTH / 2
        kept &= random.random(len(tof)) < np.exp(-water * chords(start, end, BODY))
        tof += random.normal(0, TOF_FWHM * SIGMA_PER_FWHM, len(tof))
        pieces.append([each[kept].astype(np.float32) for each in (start, end, tof)])
    columns = (np.concatenate(each)[:count] for each in zip(*pieces, strict=True))
    return dict(zip(("start", "end", "tof"), columns, strict=True))


def ring_pairs(count: int, seed: int) -> dict[str, Array]:
    """A random sample of the pairs of places on the ring, with those that miss the body left out.
    Each one's efficiency is the solid angle that one place fills as seen from the other."""
    random = np.random.default_rng(seed)
    widest = math.asin(1.1 * max(BODY[1]) / RADIUS)
    turn, aside, *heights = random.uniform(-1, 1, (4, count))
    turns = math.pi * turn + widest * aside, math.pi * (turn + 1) - widest * aside
    start, end = (
        np.column_stack([LENGTH / 2 * height, RADIUS * np.sin(angle), RADIUS * np.cos(angle)])
        for height, angle in zip(heights, turns, strict=True)
    )
    efficiency = (((end - start)[:, 1:] ** 2).sum(axis=1) / ((end - start) ** 2).sum(axis=1)) ** 2
    return {"start": start, "end": end, "efficiency": efficiency / count}


def ring_scan(
    events: int, seed: int, shape: tuple[int, ...], pairs: int, water: float = WATER
) -> ListScan:
    """On a grid that is as long as the ring."""
    voxel = LENGTH / shape[0]
    centres = np.stack(np.meshgrid(*(centred(n) * voxel for n in shape), indexing="ij"), axis=-1)
    corners = (np.array(each) * voxel / 4 for each in itertools.product((-1, 1), repeat=3))
    truth = np.mean([activity_at(centres + corner) for corner in corners], axis=0)
    mu = water * activity_at(centres, (BODY,))
    given = ring_pairs(pairs, seed) | {"mu": mu, "voxel": voxel, "soften": 2}
    sensitivity = gramc.load("pet_sensitivity").score(given)["sensitivity"]
    sensitivity *= events / (sensitivity * truth).sum()  # so that the body's activity is 1
    settings = {"sensitivity": sensitivity, "voxel": voxel, "tof_fwhm": TOF_FWHM, "fwhm": FWHM}
    return ListScan(truth, ring_events(events, seed, water) | settings)


def _panel(title: str, plane: Array) -> Panel:
    levels = (np.clip(plane / 4.5, 0, 1) ** 0.7 * 255).astype(np.uint8)
    return Panel(title, Image.fromarray(levels.repeat(5, 0).repeat(5, 1)).convert("RGB"))


def list_mode(seed: int) -> Demo:
    scan, model = ring_scan(400_000, seed, (33, 48, 60), 1_000_000), gramc.load("pet_list")
    images = {
        "truth": scan.truth,
        "ML-EM, 20 steps": model.map(scan.data, method="em", sweeps=20)["activity"],
        "pet_list": model.map(scan.data)["activity"],
    }
    panels = [_panel(title, image[16]) for title, image in images.items()]
    panels += [_panel("from the front", image[::-1, 23]) for image in images.values()]
    errors = [nrmse(image, scan.truth) for image in list(images.values())[1:]]
    caption = "400,000 timed events from a ring of detectors, through attenuation"
    return Demo(side_by_side(panels, 3, caption), {"NRMSE of ML-EM": errors[0], "NRMSE": errors[1]})


DEMOS: dict[str, Callable[[int], Demo]] = {"pet_list": list_mode}
