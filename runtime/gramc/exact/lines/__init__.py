"""Exact inference along lines, by one recursion over a trellis."""

from gramc.exact.lines.groups import describe, why_not_exact
from gramc.exact.lines.tasks import chain, lowest, mean, probabilities, sample

__all__ = [
    "chain",
    "describe",
    "lowest",
    "mean",
    "probabilities",
    "sample",
    "why_not_exact",
]
