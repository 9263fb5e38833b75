"""What the parser builds from valid text."""

from pathlib import Path

import pytest

from gramc_compiler.errors import Source
from gramc_compiler.syntax import tree
from gramc_compiler.syntax.parse import parse

CHECKOUT = Path(__file__).parents[2]
EXAMPLES = sorted(
    [*CHECKOUT.glob("grammars/*.gram"), *CHECKOUT.parent.glob("shared/examples/*.gram")]
)


def statements(text):
    return parse(Source("test.gram", text))


def expression(text):
    return statements(f"let e = {text}")[0].body


def pattern(text):
    return statements(f"grammar G over A {{ S -> {text} }}")[0].rules[0].body


def grouped(node):
    """An expression's text, with brackets round each operation."""
    operations = (tree.Sum, tree.Product, tree.Power, tree.Negative, tree.Compare, tree.Member)
    if not isinstance(node, (*operations, tree.LogicalNot, tree.Logic, tree.Conditional)):
        return node.span.text
    text, written, end = node.span.source.text, "", node.span.start
    for child in node.children():
        written += text[end : child.span.start] + grouped(child)
        end = child.span.end
    return f"({written})"


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_node_of_an_example_lies_within_its_parent(path):
    text = path.read_text(encoding="utf-8")
    parsed = statements(text)
    assert parsed == statements(text.replace("\n", "\r\n").replace("  ", "\t"))
    for node in (node for statement in parsed for node in statement.walk()):
        for child in node.children():
            assert node.span.start <= child.span.start < child.span.end <= node.span.end


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("-a^b^c", "(-(a^(b^c)))"),
        ("a^-b*c", "((a^(-b))*c)"),
        ("-a*b%c/d", "((-a)*b%c/d)"),
        ("a-b*c+d", "(a-(b*c)+d)"),
        ("a+b<c", "((a+b)<c)"),
        ("not a+1 in {1, 2}", "(not ((a+1) in {1, 2}))"),
        ("a or not b and c or d", "(a or ((not b) and c) or d)"),
        ("a if b or c else d if e else f", "(a if (b or c) else (d if e else f))"),
    ],
)
def test_precedence(text, reading):
    assert grouped(expression(text)) == reading


def test_sums_are_flat_and_unary_plus_is_dropped():
    assert expression("a - +b + c").operators == ("+", "-", "+")
    assert expression("+ +a") == expression("a")
    assert len(expression(" + ".join(["x"] * 10_000)).operands) == 10_000


def test_numbers_keep_their_type():
    values = [number.value for number in expression("[0, 10, 0.5, 1e3, 2.5E-2,]").items]
    assert values == [0, 10, 0.5, 1000, 0.025]
    assert [type(value) for value in values] == [int, int, float, float, float]


@pytest.mark.parametrize(
    "text",
    [
        "energy e = a +\n b",
        "energy e =\n\n a # why\n # more\n + b",
        "energy e = (a\n)\n and f(b,\n c)",
        "axis i = 3,\n j periodic",
        "alphabet B = {\n A,\n C\n}",
        "grammar G over {\n0, 1}\n{ S ->\n 0 S |\n 1 S\n @ 2 *\n w\n | nothing }",
        "grammar G over B { forbid count(A, 3) >\n 2,\n A A }",
    ],
)
def test_a_continued_line_reads_as_one(text):
    uncommented = " ".join(line.partition("#")[0] for line in text.splitlines())
    assert statements(text) == statements(uncommented)


def test_a_repeat_does_not_continue_its_line():
    (grammar,) = statements("grammar G over B {\n S -> (a @ 2)+\n T -> a @ 2 | b*\n U -> c?\n}")
    assert [rule.name.text for rule in grammar.rules] == ["S", "T", "U"]


@pytest.mark.parametrize(
    ("text", "least", "most"),
    [("a*", 0, None), ("a+", 1, None), ("a?", 0, 1), ("a{3}", 3, 3), ("a{2,}", 2, None)],
)
def test_repeats(text, least, most):
    repeat = pattern(text)
    assert (repeat.least.value, repeat.most and repeat.most.value) == (least, most)


def test_patterns():
    kinds = [type(item) for item in pattern('-1 1..0 "ab" nothing a{~w} (a | b)').items]
    assert kinds == [
        *(tree.Atom, tree.Atom, tree.AnySymbol, tree.AnySymbol, tree.Atom),
        *(tree.Spelling, tree.Nothing, tree.WeightedRun, tree.Choice),
    ]
    assert pattern("-1").value == -1


def test_count_is_a_window_only_at_the_start_of_a_forbidden_item():
    (grammar,) = statements("grammar G over B { forbid count(a | b, 9) > 7, a count (b), count a }")
    assert [type(item) for item in grammar.forbidden] == [tree.Window, tree.Sequence, tree.Sequence]


@pytest.mark.parametrize(
    "name", ["count", "mean", "scramble", "root", "point", "direction", "map", "exp", "β", "größe"]
)
def test_words_that_are_not_reserved(name):
    assert statements(f"param {name} = 1")[0].name.text == name


def test_declarations():
    axis, matrix, field, let, follows, run = statements(
        "\ufeffaxis i periodic\ninput A\nfield f[i] in real\nlet z[i] = edge(f, along=i)\n"
        'x follows G along i unless e[i] penalty 2\nrun sample draws=4, method="gibbs"'
    )
    assert (axis.size, axis.border, axis.span.text) == (None, "periodic", "i periodic")
    assert (matrix.axes, field.domain.text) == ((), "real")
    assert let.body.settings[0].name.text == "along"
    assert (follows.unless.span.text, follows.penalty.value) == ("e[i]", 2)
    assert run.options[1].value.text == "gibbs"


def test_an_energy_attaches_to_the_alternative_before_it():
    (visual,) = statements(
        "visual grammar V {\n p, q: point\n root -> root dot(p) @ more\n"
        "   energy norm(p)\n   + 1\n | nothing\n}"
    )
    first, second = visual.rules[0].alternatives
    assert [part.name.text for part in first.parts] == ["root", "dot"]
    assert (first.probability.text, len(first.energies[0].operands)) == ("more", 2)
    assert (second.parts, second.probability, second.energies) == ((), None, ())
