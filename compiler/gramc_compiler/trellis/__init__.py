"""Factors and automata along a line in; arcs (from, to, symbol, cost) out, one variable a step."""

from gramc_compiler.trellis.build import build_trellis
from gramc_compiler.trellis.cuts import with_cuts
from gramc_compiler.trellis.form import (
    Factor,
    Layer,
    Topology,
    Track,
    Trellis,
    Variable,
    only_equal,
)
from gramc_compiler.trellis.states import TrellisTooLarge, matches

__all__ = [
    "Factor",
    "Layer",
    "Topology",
    "Track",
    "Trellis",
    "TrellisTooLarge",
    "Variable",
    "build_trellis",
    "matches",
    "only_equal",
    "with_cuts",
]
