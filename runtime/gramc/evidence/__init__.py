"""Sums over all configurations: the evidence with its gradient, and exact counts.

A bound problem goes in, and numbers come out.
"""
