"""`follows` rules: a problem goes in, and their automata, cuts and energies come out."""

from gramc.graph.rules.binding import cuts, fields_of, rule_automaton
from gramc.graph.rules.lowering import BoundRule, bind_rules
from gramc.graph.rules.scoring import line_energies, rule_energy

__all__ = [
    "BoundRule",
    "bind_rules",
    "cuts",
    "fields_of",
    "line_energies",
    "rule_automaton",
    "rule_energy",
]
