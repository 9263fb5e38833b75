"""What `inspect` prints, from the same objects that run."""
