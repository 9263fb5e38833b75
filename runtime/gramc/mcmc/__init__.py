"""Markov chain Monte Carlo. A sampler is a list of moves (`chains`), which one `driver` runs."""
