"""Limits that keep time and memory bounded where the count of states alone does not.

The steps of a construction are counted, and an error comes out when they pass the limit.
"""

from gramc_compiler.errors import Span
from gramc_compiler.limits import STATES, Limit

ARCS = Limit(32_000_000, "automaton arcs (states times symbols)")
STEPS = Limit(24_000_000, "steps in finding the automaton states")


def check_size(states: int, symbols: int, span: Span) -> None:
    STATES.check(states, span)
    ARCS.check(states * symbols, span)


class Budget:
    """The steps that one construction has taken. A step is about one turn of a tight loop."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.spent = 0

    def spend(self, steps: int) -> None:
        self.spent += steps
        if self.spent > STEPS.most:
            STEPS.check(self.spent, self.span)
