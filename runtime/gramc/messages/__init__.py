"""Messages along lines: the lowest energy with a bound, and belief propagation."""

from gramc.messages.annealing import annealed
from gramc.messages.lowest import lowest
from gramc.messages.propagation import beliefs

__all__ = ["annealed", "beliefs", "lowest"]
