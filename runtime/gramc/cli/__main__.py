"""Runs the command line as `python -m gramc.cli`."""

from gramc.cli import main

main()
