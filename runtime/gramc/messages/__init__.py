"""Message passing along lines: TRW-S for the lowest energy, and belief propagation."""
