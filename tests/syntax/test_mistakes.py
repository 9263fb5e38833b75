"""What the parser says of text that is not in the language."""

import random
import re

import pytest

from gramc_compiler.errors import Source, SourceError
from gramc_compiler.syntax.parse import parse

VALID = """param mu = [3, 9.5] fit
axis i = 4 periodic, j
field C[i, j] in {0..3}
observe N[i, j] ~ Poisson(mu[C[i, j]])
energy e = -a^2 * (b != c) if not d in {1, 2} else f(x, along=j)
expect mean(C[i, j]) = 1
grammar G over {0, 1} {
  S -> 0{1, n} 1+ S @ w | "01" . 1{~w} | nothing
  forbid count(0 | 1, 3) > 2, (0 1)?
}
C follows G along j unless e[i, j]
visual grammar V {
  p: point
  root -> root dot(p) @ q
      energy norm(p)
    | nothing
}
run sample draws=4
"""


def refusal(text):
    with pytest.raises(SourceError) as caught:
        parse(Source("test.gram", text))
    return caught.value


@pytest.mark.parametrize(
    ("text", "at", "words"),
    [
        ("parm w = 1", "parm", "Did you mean `param`?"),
        ("Energy x[i]", "Energy", "Did you mean `energy`?"),
        ("w = 1", "w", "`param w =`"),
        ("w" * 999, "w" * 999, f"cannot begin with `{'w' * 40}`"),
        ("S -> 0 S", "S", "goes inside `grammar"),
        ("x folows G along j", "folows", "Did you mean `follows`?"),
        ("axis i = 4 periodc", "periodc", "Did you mean `periodic`?"),
        ("grammar G over B { forbd a }", "forbd", "Did you mean `forbid`?"),
        ("field x[i] {0, 1}", "{", "expected `in`, but found `{`"),
        ("field x in {0, 1}", "in", "expected `[`"),
        ("param w", "", "expected `=`, but found the end of the line"),
        ("energy a * / b", "/", "expected an expression"),
        ("energy a +\nrun map", "+", "nothing follows"),
        ("energy 2 x", "x", "To multiply"),
        ("energy x ** 2", "*", "`^`"),
        ("forbid x[i] = 1", "=", "`==`"),
        ("energy 2 * (a + b\nrun map", "(", "never closed"),
        ("energy a[i\nx follows G along i", "[", "never closed"),
        ("energy (a + b", "(", "never closed"),
        ("grammar G over B {\n S -> a\nfield x[i] in B", "{", "never closed"),
        ("energy (a + b]", "(", "closed by a `]`"),
        ("energy a)", ")", "closes nothing"),
        ("param energy = 1", "energy", "reserved word"),
        ("alphabet B = {over, under}", "over", "reserved word"),
        ("forbid 0 < a <= 3", "<=", "cannot be chained"),
        ("param w = .5", ".", "digits on both sides"),
        ("param w = 1.", ".", "digits on both sides"),
        ("param w = 007", "007", "leading zeros"),
        ("param w = " + "9" * 5000, "9" * 5000, "too large"),
        ("param w = 1e999", "1e999", "too large"),
        ("param w = −1", "−", "minus sign"),
        ("energy a−b", "−", "minus sign"),
        ("energy x²", "²", "`^`"),
        ("param\u00a0w = 1", "\u00a0", "no-break space"),
        ("grammar G over B { forbid “11” }", "“", "left double quotation mark"),
        ('grammar G over B { forbid "11 }', '"', "not closed"),
        ("grammar G over B { S -> a\n + b }", "+", "nothing to repeat"),
        ("grammar G over B { S -> }", "}", "expected a symbol"),
        ("grammar G over B { S -> 1.5 }", "1.5", "an integer or a name"),
        ("expect sum(x[i]) = 1", "sum", "`mean`"),
        ("let y[i] = blur(fwhm=2, f)", "f", "cannot follow a named one"),
        ("visual grammar V { root -> dot(p) @ a @ b }", "b", "already has a probability"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_mistake_is_named_at_its_place(text, at, words):
    error = refusal(text)
    assert error.span.text == at
    assert words in str(error)


NESTINGS = {
    "brackets": lambda n: f"energy {'(' * n}x[i]{')' * n}",
    "calls": lambda n: f"energy {'exp(1 + 2 * ' * n}x{')' * n}",
    "minus": lambda n: f"energy {'-' * n}x",
    "not": lambda n: f"forbid {'not ' * n}x",
    "power": lambda n: f"energy {'x^' * n}x",
    "conditional": lambda n: f"energy {'a if b else ' * n}c",
    "groups": lambda n: f"grammar G over B {{ S -> {'(' * n}a{')' * n} }}",
    "repeats": lambda n: f"grammar G over B {{ S -> a{'*' * n} }}",
}


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_nesting_stops_at_its_limit(nest):
    assert len(parse(Source("test.gram", nest(100)))) == 1
    assert "100 levels of nesting" in str(refusal(nest(101)))
    assert refusal(nest(200_000)).span.start < 20_000


def test_a_long_sum_is_refused_where_it_passes_the_limit():
    error = refusal("energy " + "x+" * 1_000_000 + "x")
    assert "10,000 summands" in str(error)
    assert error.span.start == len("energy " + "x+" * 10_000)


def test_a_file_is_measured_in_bytes():
    assert parse(Source("test.gram", "#" * 2**22)) == ()
    assert "4 MiB" in str(refusal("#" + "é" * 2**21))


def test_damaged_text_gives_a_tree_or_a_source_error():
    rng = random.Random(0)
    pieces = re.findall(r"\w+|\s+|->|\.\.|.", VALID)
    spares = [*pieces, "\0", "\r", "\ud800", "’", "$", "1e", "\\", "\u2028"]
    outcomes = set()
    for _ in range(1500):
        damaged = list(pieces)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(damaged))
            damaged[at : at + rng.randint(0, 3)] = rng.choices(spares, k=rng.randint(0, 2))
        try:
            outcomes.add(type(parse(Source("test.gram", "".join(damaged)))))
        except SourceError as error:
            outcomes.add(str(error).partition(":")[0])
    assert outcomes == {tuple, "test.gram"}
