"""Exact inference by dynamic programming: Viterbi, forward-backward and exact draws."""
