"""Arrays from users' files, and results to files."""
