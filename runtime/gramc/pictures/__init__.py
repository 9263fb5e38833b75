"""Results and arrays as pictures, for files, notebooks and demos."""
