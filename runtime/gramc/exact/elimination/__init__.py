"""Variable elimination: exact answers for any factor graph of small width.

A factor graph goes in. Out come its lowest energy, marginals, draws, log Z or count, each from the
same pass in another semiring; or the reason why that would cost too much.
"""

from gramc.exact.elimination.planning import (
    describe,
    why_not_cheaper,
    why_not_elimination,
)
from gramc.exact.elimination.tasks import lowest, mean, sample

__all__ = ["describe", "lowest", "mean", "sample", "why_not_cheaper", "why_not_elimination"]
