"""Forbidden words to an automaton, beside automata-lib; and the rate and speed of the DNA code."""

import random

import numpy as np

from benchmarks.measure import WALL, Figure, Table, installed, missing, race
from gramc_compiler.automata.build import build_grammar

# The compiler is called directly, since the public API would read the automaton from its cache.
from gramc_compiler.errors import Source
from gramc_compiler.syntax.parse import parse

BASES = ("A", "C", "G", "T")
CLEAN_DNA = 'A{4}, C{4}, G{4}, T{4}, "GAATTC", "GGATCC"'


def parsed(forbidden):
    return parse(Source("benchmark", f"grammar G over Base {{ forbid {forbidden} }}"))[0]


def built(declaration):
    return build_grammar(declaration, BASES, lambda number: np.array(number.value, float))


def word_list():
    rng = random.Random(0)
    words = set()
    while len(words) < 200:
        words.add("".join(rng.choices(BASES, k=8)))
    text = ", ".join(f'"{word}"' for word in sorted(words))
    declaration = parsed(text)

    jobs = {
        "gramc, minimal": lambda: built(declaration).automaton,
        "From the text": lambda: built(parsed(text)).automaton,
    }
    if installed("automata"):
        from automata.fa.dfa import DFA

        def peer():
            return DFA.from_substrings(set(BASES), words, contains=False)

        assert built(declaration).count(30) == peer().count_words_of_length(30)
        jobs |= {"automata-lib": peer, "automata-lib, minimal": lambda: peer().minify()}
    row = {name: 1e3 * s for name, s in zip(jobs, race(jobs.values(), 30, WALL), strict=True)}
    if "automata-lib" in row:
        row["Times as fast"] = Figure(row["automata-lib"] / row["gramc, minimal"], least=1)
    return row


def code():
    dna = built(parsed(CLEAN_DNA))
    data = random.Random(0).randbytes(10**6)
    words = dna.encode(data, 200)
    assert dna.decode(words) == data
    encode, decode = race((lambda: dna.encode(data, 200), lambda: dna.decode(words)), 3, WALL)
    rate = 8 * len(data) / words.size
    return {
        "Bits a base": Figure(rate, ".4f"),
        "Share of the capacity": Figure(rate / dna.capacity, ".2%", least=0.99),
        "Encode, MB/s": len(data) / 1e6 / encode,
        "Decode, MB/s": len(data) / 1e6 / decode,
    }


def automata(_):
    yield from missing("automata")
    yield Table("Milliseconds to make an automaton of 200 forbidden 8-mers.", [word_list()])
    yield Table("1 MB as words of 200 bases.", [code()])
