"""Carries out a plan, by putting together the methods that it names."""
