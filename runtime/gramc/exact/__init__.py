"""Exact inference by dynamic programming: Viterbi, forward-backward and exact draws.

A factor graph that is independent lines goes in, and an answer with no error comes out.
"""
