"""The source of site kernels: one update for each field, within the loop nest of a device."""
