"""Blocked Gibbs sampling: exact resampling of lines, strips and tiles, given all else."""

from gramc.mcmc.blocks.choice import describe
from gramc.mcmc.blocks.move import block_gibbs

__all__ = ["block_gibbs", "describe"]
