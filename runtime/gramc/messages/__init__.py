"""Message passing along lines: TRW-S for the lowest energy, and belief propagation.

A factor graph goes in. Labels with a lower bound, or approximate marginals, come out.
"""
