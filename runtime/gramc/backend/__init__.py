"""What every kernel stands on: vectors, threads, random streams and the cache."""
