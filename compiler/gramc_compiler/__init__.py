"""Text in; a program, a plan and kernel source out. Touches no data and never imports numba."""
