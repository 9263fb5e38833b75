"""Hard rules on grids: legal starts, and exact resampling of lines, strips and tiles."""

from gramc.blocks.chains import block_chains
from gramc.blocks.choice import describe
from gramc.blocks.legal import legal_starts

__all__ = ["block_chains", "describe", "legal_starts"]
