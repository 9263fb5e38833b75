"""The moves that take real and mixed models where no gradient leads: between wells and labels."""
