"""Code generation: trees in, kernel source out. No text of the user's ever reaches that source."""
