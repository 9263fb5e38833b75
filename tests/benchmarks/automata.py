"""Forbidden words to an automaton, beside automata-lib; and the rate and speed of the DNA code.

Run as `python tests/benchmarks/automata.py`. It needs the `bench` extra.
"""

import random
import sys
import time
from pathlib import Path

import numpy as np

from gramc_compiler.errors import Source
from gramc_compiler.regular.build import build_grammar
from gramc_compiler.syntax.parse import parse

BASES = ("A", "C", "G", "T")
CLEAN_DNA = 'A{4}, C{4}, G{4}, T{4}, "GAATTC", "GGATCC"'


def parsed(forbidden):
    return parse(Source("benchmark", f"grammar G over Base {{ forbid {forbidden} }}"))[0]


def built(declaration):
    return build_grammar(declaration, BASES, lambda number: np.array(number.value, float))


def best_seconds(jobs, rounds):
    """The jobs take turns, so that a change in the machine's load falls on all of them."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - started)
    return best


def compare_word_lists():
    # This script has the name of automata-lib's package, and would be found in its place.
    sys.path[:] = [folder for folder in sys.path if Path(folder) != Path(__file__).resolve().parent]
    from automata.fa.dfa import DFA

    rng = random.Random(0)
    words = set()
    while len(words) < 200:
        words.add("".join(rng.choices(BASES, k=8)))
    text = ", ".join(f'"{word}"' for word in sorted(words))
    declaration = parsed(text)

    def peer():
        return DFA.from_substrings(set(BASES), words, contains=False)

    assert built(declaration).count(30) == peer().count_words_of_length(30)
    best = best_seconds(
        {
            "gramc, minimal": lambda: built(declaration).automaton,
            "gramc, minimal, from the text": lambda: built(parsed(text)).automaton,
            "automata-lib": peer,
            "automata-lib, minimal": lambda: peer().minify(),
        },
        rounds=30,
    )
    print("200 forbidden 8-mers")
    for name, seconds in best.items():
        print(f"  {name:<30} {seconds * 1e3:6.2f} ms")
    print(f"  ratio, automata-lib to gramc: {best['automata-lib'] / best['gramc, minimal']:.2f}")


def measure_code():
    dna = built(parsed(CLEAN_DNA))
    data = random.Random(0).randbytes(10**6)
    words = dna.encode(data, 200)
    assert dna.decode(words) == data
    best = best_seconds(
        {"encode": lambda: dna.encode(data, 200), "decode": lambda: dna.decode(words)}, rounds=3
    )
    rate = 8 * len(data) / words.size
    print("1 MB as words of 200 bases")
    print(f"  {rate:.4f} bits a base, {rate / dna.capacity:.2%} of the capacity {dna.capacity:.6f}")
    for name, seconds in best.items():
        print(f"  {name} {len(data) / 1e6 / seconds:.2f} MB/s")


if __name__ == "__main__":
    compare_word_lists()
    measure_code()
