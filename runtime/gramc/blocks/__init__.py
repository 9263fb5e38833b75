"""Hard rules on grids: legal starts, and exact resampling of lines, strips and tiles."""

from gramc.blocks.legal import legal_starts

__all__ = ["legal_starts"]
