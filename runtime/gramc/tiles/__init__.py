"""Images larger than memory, solved in overlapping tiles. `run` has the steps, in their order."""
