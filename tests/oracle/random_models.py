"""Varied tiny models, for testing against enumeration."""

import math

import numpy as np

from oracle.draws import draws_needed, energy_spread
from oracle.enumeration import Oracle
from oracle.model_writer import ModelWriter

MOST_DRAWS = 100_000
MIXING_SWEEPS = 30
MIXED = 1e-4  # total variation


def random_model(rng, *, axes=None, hard=False, grammars=False):
    """The text and data of a valid model with at most 4,096 configurations, some of them legal.

    `rng` is a numpy Generator, and `axes` a number from 1 to 4. `hard` adds `forbid` lines, and
    `grammars` adds `follows` lines of every kind. `draws_needed` is at most 100,000. Without hard
    rules, Gibbs sweeps in site order mix within 30 sweeps, from the lowest or the highest energy.
    """
    while True:
        writer = ModelWriter(rng, axes or int(rng.choice([1, 1, 2, 2, 2, 2, 3, 4])))
        text, data = writer.model(hard=hard, grammars=grammars)
        oracle = Oracle(text, data)
        if math.isinf(oracle.minimum) or energy_spread(oracle) < 0.1:
            continue
        unconstrained = np.isfinite(oracle.energies).all()
        if draws_needed(oracle) > MOST_DRAWS or (hard and unconstrained):
            continue
        if not unconstrained or _gibbs_mixes(oracle):
            return text, data


def _gibbs_mixes(oracle):
    """Carries the exact law of a chain through its sweeps."""
    target = oracle.probabilities.reshape(oracle.radices)
    if not target.all():
        return False
    conditionals = [target / target.sum(site, keepdims=True) for site in range(target.ndim)]
    for start in (target.argmax(), target.argmin()):
        law = np.zeros_like(target)
        law.flat[start] = 1
        for _ in range(MIXING_SWEEPS):
            for site, conditional in enumerate(conditionals):
                law = law.sum(site, keepdims=True) * conditional
        if np.abs(law - target).sum() / 2 > MIXED:
            return False
    return True
