"""The fields of a program that lie in layers: a program goes in, and each one's axis comes out."""

import numpy as np

from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.ir.program import Program


def layered_fields(program: Program) -> dict[str, str]:
    """The images in whose lines a grammar allows some symbol one run at most, by that axis."""
    found: dict[str, str] = {}
    for rule in program.rules:
        symbols = range(rule.automaton.symbols)
        whole = not (rule.unless or rule.axis in program.periodic)
        in_image = len(program.fields[rule.field].axes) > 1 and len(symbols) > 1
        if whole and in_image and any(_is_layer(rule.automaton, symbol) for symbol in symbols):
            found.setdefault(rule.field, rule.axis)
    return found


def _is_layer(automaton: Automaton, symbol: int) -> bool:
    """Whether words have the symbol, and none comes back to it after another."""
    own, source, target = automaton.symbol == symbol, automaton.source, automaton.target
    begins_run = set(source[own].tolist())
    pending = target[~own & np.isin(source, target[own])].tolist()
    seen, firsts = set(pending), np.searchsorted(source, np.arange(automaton.states + 1))
    while pending:
        if (state := pending.pop()) in begins_run:
            return False
        pending += (new := set(target[firsts[state] : firsts[state + 1]].tolist()) - seen)
        seen |= new
    return bool(begins_run)
