"""Explicit vectors for numba, so that no kernel depends on the loop vectoriser's good will.

A vector has 16 lanes on every processor (8 for 64-bit words), and LLVM maps it to the registers
at hand. Python's operators work on vectors, and a scalar operand takes the vector's element type.
"""
