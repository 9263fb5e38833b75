"""A statistical test that independent draws come from an oracle's distribution."""

import math

import numpy as np
from scipy import optimize, special, stats

FALSE_ALARMS = 1e-6
LEAST_EXPECTED = 25  # draws in a pooled bin, so that the far tail of the G statistic is χ²


def assert_draws_match(oracle, fields):
    """Fails on an illegal draw, and on right draws about once in a million calls."""
    rows = oracle.index(fields).ravel()
    illegal = np.isinf(oracle.energies[rows])
    assert not illegal.any(), f"{illegal.sum()} of {rows.size} draws are illegal"
    counts = np.bincount(rows, minlength=oracle.energies.size)
    for what, p in p_values(oracle, counts).items():
        assert p > FALSE_ALARMS / 3, f"the {what} of {rows.size} draws are off: p = {p:.1e}"


def p_values(oracle, counts):
    return {
        "energies": _test_mean_energy(oracle, counts),
        "marginals": _test_marginals(oracle, counts),
        "frequencies": _test_frequencies(oracle, counts),
    }


def energy_spread(oracle):
    energies, probabilities = _possible(oracle, oracle.energies, oracle.probabilities)
    return math.sqrt(probabilities @ (energies - probabilities @ energies) ** 2)


def draws_needed(oracle, temperature_error=0.05):
    """Enough draws that such an error moves the mean energy by nine standard errors."""
    return max(20_000, math.ceil((9 / (temperature_error * energy_spread(oracle))) ** 2))


def _possible(oracle, *arrays):
    return [array[np.isfinite(oracle.energies)] for array in arrays]


def _test_mean_energy(oracle, counts):
    """The z-test in its likelihood-ratio form, which a rare state of high energy cannot upset."""
    energies, probabilities, counts = _possible(
        oracle, oracle.energies, oracle.probabilities, counts
    )
    spread = energy_spread(oracle)
    if spread < 1e-9:
        return 1.0
    excess = (energies - counts @ energies / counts.sum()) / spread
    best = optimize.minimize_scalar(
        lambda tilt: special.logsumexp(tilt * excess, b=probabilities),
        bounds=(-1, 1),
        method="bounded",
    )
    return stats.chi2.sf(-2 * counts.sum() * best.fun, 1)


def _test_marginals(oracle, counts):
    """An exact binomial test of each symbol at each free site, with Bonferroni's correction."""
    if not oracle.radices:
        return 1.0
    sites = set(range(len(oracle.radices)))
    seen, chances = (
        np.concatenate([a.reshape(oracle.radices).sum(tuple(sites - {k})) for k in sorted(sites)])
        for a in (counts, oracle.probabilities)
    )
    draws, chances = counts.sum(), chances.clip(0, 1)
    tails = stats.binom.cdf(seen, draws, chances), stats.binom.sf(seen - 1, draws, chances)
    return min(1.0, 2 * seen.size * np.min(tails))


def _test_frequencies(oracle, counts):
    """A G-test over configurations, with the rare ones pooled in order of probability."""
    probabilities, counts = _possible(oracle, oracle.probabilities, counts)
    order = np.argsort(probabilities, kind="stable")
    expected = probabilities[order] * counts.sum()
    starts, gathered = [0], 0.0
    for row, share in enumerate(expected.tolist(), start=1):
        gathered += share
        if gathered >= LEAST_EXPECTED:
            starts.append(row)
            gathered = 0.0
    starts.pop()  # what is left over joins the last bin
    if len(starts) < 2:
        return 1.0
    seen, expected = np.add.reduceat(counts[order], starts), np.add.reduceat(expected, starts)
    williams = 1 + (np.sum(1 / expected) - 1 / seen.sum()) / (6 * (len(starts) - 1))
    return stats.chi2.sf(2 * special.rel_entr(seen, expected).sum() / williams, len(starts) - 1)
