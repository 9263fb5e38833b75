"""Programs that parse but mean nothing, each with its message and the text under its caret."""

import pytest

import gramc

HEAD = """param w = 1
param mu = [1, 2]
alphabet Base = {A, C, T}
input g[i, j]
field x[i, j] in {0, 1}
field d[i] in Base
grammar Thin over {0, 1} { forbid "11" }
"""
WIDE = " + ".join(f"x[i, j+{n}]" for n in range(344))
DOUBLING = "let a0[i] = d[i] == A\n" + "".join(
    f"let a{n + 1}[i] = a{n}[i] * a{n}[i] + 1\n" for n in range(40)
)
CHAIN = "let a0 = w\n" + "".join(f"let a{n + 1} = sin(a{n})\n" for n in range(1000))


@pytest.mark.parametrize(
    ("line", "message", "under"),
    [
        ("energy ww * x[i, j]", "Did you mean `w`", "ww"),
        ("energy w * x[i, j] != 1", "unbracketed comparison", "w * x[i, j] != 1"),
        ("energy x[i]", "takes 2 indices here, not 1", "x[i"),
        ("energy x", "takes 2 indices here, not 0", "x"),
        ("energy w[0]", "takes no index", "w[0"),
        ("energy x[j, i]", "takes `i` plus or minus a constant", "j"),
        ("energy x[2 * i, j]", "plus or minus a constant", "2 * i"),
        ("energy x[i, k]", "there is no axis `k`", "k"),
        ("energy x[i, j + 0.5]", "a whole number is needed", "0.5"),
        ("energy x[x[i, j], j]", "plus or minus a constant", "x[i, j]"),
        ("energy mu[x[i, j] + 1]", "not a formula of one", "x[i, j] + 1"),
        ("energy d[i] + 1", "a named symbol, not a number", "d[i]"),
        ("energy (d[i] < C)", "a named symbol, not a number", "d[i]"),
        ("energy (d[i] == 1)", "a named symbol with a number", "d[i] == 1"),
        ("energy (d[i] in {A, U})", "`U` is not in the alphabet", "d[i] in {A, U}"),
        ("energy logg(g[i, j])", "Did you mean `log`", "logg"),
        ("energy g(i, j)", "takes square brackets", "g"),
        ("energy min(g[i, j])", "two or more arguments", "min(g[i, j])"),
        ("energy exp(1, 2)", "takes one argument", "exp(1, 2)"),
        ("energy [1, 2]", "a list can only be", "[1, 2]"),
        ("energy Thin", "is a grammar", "Thin"),
        ("energy 1 + blur(g, 2)", "must stand alone", "blur(g, 2)"),
        ("energy g[i, j] * (x[i+1, j] + x[i, j+1])", "use|`let`", "(x[i+1, j] + x[i, j+1])"),
        ("param w = 2", "already declared as a param, on line 1", "w"),
        ("param A = 2", "`A` is a param", "{A, C, T}"),
        ("input C[i]", "already declared", "C"),
        ("param pi = 3", "cannot be declared", "pi"),
        ("param a = b\nparam b = a", "in terms of itself", None),
        ("param a = [[1], [1, 2]]", "differ in length", "[[1], [1, 2]]"),
        ("param a = g[0, 0]", "a constant is needed", "g"),
        ("param a = 1 fit\nenergy x[i + a, j]", "cannot shape the model", "a"),
        ("param a = 1 fit\nparam b = a", "cannot be in a default", "a"),
        ("param a = 1 fit postive", "no constraint", "postive"),
        ("param a = 1 fit ~ Gamma(1, 1)", "prior is written", "Gamma(1, 1)"),
        ("let a[i] = a[i-1]", "a → a", "a[i-1]"),
        ("let a[i] = x[i, j]", "no axis of `a`", "let a[i] = x[i, j]"),
        ("field y[i, i] in {0, 1}", "twice", "i"),
        ("field y[i, j, k, l, m] in {0, 1}", "one to four axes", None),
        ("field y[w] in {0, 1}", "already declared as a param", "w"),
        ("field y[i] in Bases", "Did you mean `Base`", "Bases"),
        ("field y[i] in {1, 0}", "must ascend", "{1, 0}"),
        ("field y[i] in {a, 1}", "all names or all integers", "{a, 1}"),
        ("field y[i] in {a, a}", "a symbol twice", "{a, a}"),
        ("field y[i] in {3..1}", "no symbols", "{3..1}"),
        ("field y[i] in {1..1000000000}", "4,096 symbols", "{1..1000000000}"),
        ("observe y[i] ~ Poison(w)", "Did you mean `Poisson`", "Poison"),
        ("observe y[i] ~ Normal(w)", r"Normal\(mean, sd\)", "Normal(w)"),
        ("observe y[i] ~ Categorical(w + 1)", "a row of a param or input", "w + 1"),
        ("x follows Thinn along j", "Did you mean `Thin`", "Thinn"),
        ("g follows Thin along j", "is an input, not a field", "g"),
        ("x follows Thin along t", "has no axis `t`", "t"),
        ("d follows Thin along i", "different alphabets", "Thin"),
        ("x follows Thin along j penalty g[i, j]", "numbers and params alone", "g[i, j]"),
        ("expect mean(w) = 1", "reads no field", "w"),
        ("run smaple", "Did you mean `sample`", "smaple"),
        ("run sample draw=3", "Did you mean `draws`", "draw"),
        ("run map\nrun mean", "one `run` line", "run mean"),
        pytest.param(f"energy ({WIDE})^2", "343 sites", "x", id="footprint"),
        pytest.param(DOUBLING, "100,000 operations", None, id="operations"),
        pytest.param(CHAIN, "100 levels", None, id="nesting"),
    ],
)
def test_mistake(line, message, under):
    with pytest.raises(gramc.SourceError, match=message) as caught:
        gramc.compile(HEAD + line)
    assert under in (None, caught.value.span.text)


def test_an_error_has_a_place_an_excerpt_a_caret_and_a_near_name():
    with pytest.raises(gramc.SourceError) as caught:
        gramc.compile("param smooth = 1\nfield x[t] in {0, 1}\nenergy smoth * x[t]\n", "cells.gram")
    assert str(caught.value).splitlines() == [
        "cells.gram:3:8: `smoth` is not declared",
        " 3 | energy smoth * x[t]",
        "   |        ^^^^^",
        "Did you mean `smooth`?",
    ]
