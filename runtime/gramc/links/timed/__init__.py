"""Dots in frames. Time gives each link its way, which a solver of its own turns into speed."""
