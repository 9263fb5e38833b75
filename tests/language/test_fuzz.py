"""Bundled files with a few tokens changed: each compiles, or gets an error that we wrote."""

import contextlib
import random
import re

import pytest

import gramc

TOKEN = re.compile(r'"[^"\n]*"|\w+(?:\.\d+)?|->|[=!<>]=|\.\.|\n|\S')
ODD = [
    "0",
    "-1",
    "1e308",
    "0.5",
    "99999999999",
    "pi",
    "log",
    "^",
    "/",
    "%",
    "[",
    "]",
    "{",
    "}",
    "not",
    "fit",
    "real",
]


def mutant(seed):
    choose = random.Random(seed)
    text = re.sub("#.*", "", choose.choice(list(gramc.bundled().values())).read_text())
    tokens = TOKEN.findall(text)
    for _ in range(choose.randint(1, 3)):
        at = choose.randrange(len(tokens))
        # Mostly a token of the same kind, so that most mutants get past the parser.
        alike = [each for each in tokens + ODD if each[0].isalnum() == tokens[at][0].isalnum()]
        tokens[at : at + 1] = choose.choice([[], *([choose.choice(alike)] for _ in range(8))])
    return " ".join(tokens)


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_no_mutant_gives_a_traceback(first):
    compiled = 0
    for seed in range(first, first + 100):
        with contextlib.suppress(gramc.GramError):
            gramc.compile(mutant(seed))
            compiled += 1
    assert 0 < compiled < 100
