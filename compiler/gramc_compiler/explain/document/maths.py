"""Mathematics in three forms at once, and the pieces that it is built from.

Names, numbers and smaller pieces go in. Each piece comes out as text, LaTeX and MathML.

The text form keeps the file's own names and brackets, so that it can be searched and pasted.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from html import escape

from gramc_compiler.explain.document.characters import GREEK, IN_MATH, tex


@dataclass(frozen=True)
class Math:
    text: str
    latex: str
    mathml: str  # one element, or none
    tall: bool = False  # whether brackets around it must grow

    def spelled(self, text: str) -> "Math":
        """The same mathematics, with another text form."""
        return replace(self, text=text)


NOTHING = Math("", "", "")
GAP = Math(" ", r"\,", '<mspace width="0.17em"></mspace>')


def name(text: str) -> Math:
    """A letter is italic, a Greek name is its letter, and any other name is upright."""
    shown = GREEK.get(text, text)
    if shown in IN_MATH:
        latex = IN_MATH[shown]
    elif shown.isascii() and shown.isalnum():
        latex = shown if len(shown) == 1 else f"\\mathrm{{{shown}}}"
    else:
        latex = words(shown).latex
    return Math(text, latex, f"<mi>{escape(shown)}</mi>")


def is_letter(text: str) -> bool:
    return len(GREEK.get(text, text)) == 1


def words(text: str) -> Math:
    kept = escape(text).replace(" ", "\u00a0")
    return Math(text, f"\\text{{{tex(text)}}}", f"<mtext>{kept}</mtext>")


def number(value: float | str) -> Math:
    """A number. A string is digits as they are to be shown."""
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    if text.startswith("-"):
        return row(sign("-"), number(text[1:]))
    if text in ("inf", "nan"):
        return name("∞" if text == "inf" else "NaN")
    digits, _, exponent = text.partition("e")
    if exponent:
        power = script(number(10), above=number(int(exponent)))
        return (power if digits == "1" else row(number(digits), sign("×"), power)).spelled(text)
    return Math(text, text, f"<mn>{text}</mn>")


def sign(text: str) -> Math:
    """An operator or a mark. Spaces around it say that it stands between two operands."""
    mark = text.strip()
    shown = escape("−" if mark == "-" else mark)
    form = ' lspace="0" rspace="0"' if mark in "/∂∠!′" else ' form="infix"' * (text != mark)
    latex = r"\mid " if mark == "|" else IN_MATH.get(mark, mark)
    return Math(text, latex, f'<mo stretchy="false"{form}>{shown}</mo>')


def row(*parts: Math) -> Math:
    if len(parts) == 1:
        return parts[0]
    return Math(
        "".join(part.text for part in parts),
        "".join(part.latex for part in parts),
        f"<mrow>{''.join(part.mathml for part in parts)}</mrow>",
        any(part.tall for part in parts),
    )


def joined(parts: Iterable[Math], between: str = ", ") -> Math:
    mark = sign(between)
    return row(*[each for part in parts for each in (mark, part)][1:])


def fenced(inner: Math, pair: str = "()") -> Math:
    opening, closing = (IN_MATH.get(mark, mark) for mark in pair)
    if inner.tall:
        opening, closing = f"\\left{opening}", f"\\right{closing}"
    before, after = (
        f'<mo stretchy="{str(inner.tall).lower()}" lspace="0" rspace="0">{mark}</mo>'
        for mark in pair
    )
    return Math(
        f"{pair[0]}{inner.text}{pair[1]}",
        f"{opening}{{{inner.latex}}}{closing}",
        f"<mrow>{before}{inner.mathml}{after}</mrow>",
        inner.tall,
    )


def applied(function: Math, *arguments: Math) -> Math:
    return row(function, fenced(joined(arguments)))


def script(base: Math, below: Math | None = None, above: Math | None = None) -> Math:
    """A subscript or a superscript. The limits of a sum go under and over it."""
    tags = ("munder", "mover", "munderover") if base is SUM else ("msub", "msup", "msubsup")
    tag = tags[2 if below and above else 1 if above else 0]
    text, mathml = base.text, base.mathml
    latex = base.latex if base in (SUM, INTEGRAL) else f"{{{base.latex}}}"
    for mark, part in (("_", below), ("^", above)):
        if part:
            bare = part is below or len(part.text) == 1 or part.text.replace(".", "").isalnum()
            text += mark + (part.text if bare else f"({part.text})")
            latex += f"{mark}{{{part.latex}}}"
            mathml += part.mathml
    return Math(text, latex, f"<{tag}>{mathml}</{tag}>", base.tall)


def indexed(base: Math, indices: Sequence[Math]) -> Math:
    """A subscript, which the text form writes in square brackets as the file does."""
    if not indices:
        return base
    below = joined(indices)
    return script(base, below).spelled(f"{base.text}[{below.text}]")


def fraction(above: Math, below: Math) -> Math:
    """A fraction. The caller gives each part the brackets that its text form needs."""
    return Math(
        f"{above.text}/{below.text}",
        f"\\frac{{{above.latex}}}{{{below.latex}}}",
        f"<mfrac>{above.mathml}{below.mathml}</mfrac>",
        tall=True,
    )


def root(inner: Math) -> Math:
    text = f"√{inner.text}" if inner.text.isalnum() else f"√({inner.text})"
    return Math(text, f"\\sqrt{{{inner.latex}}}", f"<msqrt>{inner.mathml}</msqrt>", inner.tall)


def arrow(label: Math) -> Math:
    return Math(
        f" –{label.text}→ ",
        f"\\xrightarrow{{{label.latex}}}",
        f"<mrow>{GAP.mathml}<mover><mtext>⟶</mtext>{label.mathml}</mover>{GAP.mathml}</mrow>",
    )


def cases(then: Math, condition: Math, otherwise: Math) -> Math:
    rows = [(then, row(words("if "), condition)), (otherwise, words("otherwise"))]
    latex = r" \\ ".join(f"{{{value.latex}}} & {when.latex}" for value, when in rows)
    table = "".join(f"<mtr><mtd>{v.mathml}</mtd><mtd>{w.mathml}</mtd></mtr>" for v, w in rows)
    return Math(
        f"({then.text} if {condition.text} else {otherwise.text})",
        f"\\begin{{cases}}{latex}\\end{{cases}}",
        f"<mrow><mo>{{</mo><mtable>{table}</mtable></mrow>",
        tall=True,
    )


SUM = Math("Σ", r"\sum ", "<mo>∑</mo>", tall=True)
INTEGRAL = Math("∫", r"\int ", "<mo>∫</mo>", tall=True)
