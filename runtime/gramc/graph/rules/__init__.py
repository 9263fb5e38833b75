"""`follows` rules under one run's data: their automata, their cuts, and their energy."""

from gramc.graph.rules.binding import cut_table, cuts, fields_of, rule_automaton, unless_box
from gramc.graph.rules.scoring import line_energies, rule_energy

__all__ = [
    "cut_table",
    "cuts",
    "fields_of",
    "line_energies",
    "rule_automaton",
    "rule_energy",
    "unless_box",
]
