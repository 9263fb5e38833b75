"""Trellises: the graphs whose paths are the legal lines, with one variable a step.

Factors and automata along a line go in, and layers of arcs (from, to, symbol, cost) come out.
"""

from gramc.exact.trellis.build import build_trellis
from gramc.exact.trellis.form import (
    Layer,
    Topology,
    Track,
    Trellis,
    TrellisFactor,
    Variable,
    only_equal,
)
from gramc.exact.trellis.states import TrellisTooLarge, matches

__all__ = [
    "Layer",
    "Topology",
    "Track",
    "Trellis",
    "TrellisFactor",
    "TrellisTooLarge",
    "Variable",
    "build_trellis",
    "matches",
    "only_equal",
]
