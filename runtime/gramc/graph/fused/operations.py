"""The lesser and the greater as numpy has them, for fused passes. Vectors go in and come out."""

from gramc.backend.jit import inlined
from gramc.backend.simd import functions
from gramc.backend.simd.vector import Lanes, where


@inlined
def minimum(a: Lanes, b: Lanes) -> Lanes:
    """NaN where either is."""
    return where(a == a, functions.minimum(a, b), a)


@inlined
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """NaN where either is."""
    return where(a == a, functions.maximum(a, b), a)
