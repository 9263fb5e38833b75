"""Dynamic programming along lines: the one recursion behind Viterbi and forward-backward.

A factor graph goes in. Its lines come out, each with a trellis, and the kernels that run over them.
"""

from gramc.exact.lines.groups import describe, why_not_exact

__all__ = ["describe", "why_not_exact"]
