"""Factors and automata along a line in; arcs (from, to, symbol, cost) out, one variable a step."""

from gramc_compiler.trellis.build import TrellisTooLarge, build_trellis
from gramc_compiler.trellis.cuts import with_cuts
from gramc_compiler.trellis.form import Factor, Layer, Track, Trellis, Variable

__all__ = [
    "Factor",
    "Layer",
    "Track",
    "Trellis",
    "TrellisTooLarge",
    "Variable",
    "build_trellis",
    "with_cuts",
]
