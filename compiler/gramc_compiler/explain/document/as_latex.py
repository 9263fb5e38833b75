"""Prints a document as a whole LaTeX article, in ASCII. TikZ is loaded only if there is a graph."""

from collections.abc import Iterable

from gramc_compiler.explain.document import maths
from gramc_compiler.explain.document.blocks import (
    Block,
    Document,
    Equation,
    Heading,
    Matrix,
    Paragraph,
    StateDiagram,
    Table,
    Verbatim,
    grouped,
    quoted_parts,
)
from gramc_compiler.explain.document.characters import tex
from gramc_compiler.explain.document.drawing import RADIUS, draw

CODE_WIDTH = 110
LONG = 45  # characters of text, from which a formula may be too wide for the page
PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2.2cm]{geometry}
\usepackage{amsmath,graphicx,tabularx}
\allowdisplaybreaks
\raggedright
\setlength{\parindent}{0pt}
\setlength{\parskip}{.6em}
% A character beyond TeX's own fonts: itself under XeTeX and LuaTeX, else its number.
\newcommand{\glyph}[1]{\ifdefined\Umathchar\symbol{"#1}\else[U+#1]\fi}
% Shrinks what is wider than a share of the line.
\newcommand{\fit}[2]{\sbox0{#2}\ifdim\wd0>#1\textwidth\resizebox{#1\textwidth}{!}{\usebox0}%
  \else\usebox0\fi}"""


def as_latex(document: Document) -> str:
    drawn = any(
        isinstance(b, StateDiagram) for section in document.sections for b in section.blocks
    )
    parts = [
        PREAMBLE + "\n\\usepackage{tikz}" * drawn,
        f"\\begin{{document}}\n{{\\LARGE {tex(document.title)}\\par}}",
    ]
    for section in document.sections:
        parts += [f"\\section*{{{tex(section.title)}}}", *map(_block, grouped(section.blocks))]
    # A blank line before a display would add one to the page.
    return "\n\n".join([*parts, r"\end{document}"]).replace("\n\n\\begin{align", "\n\\begin{align")


def _block(block: Block | list[Equation]) -> str:
    match block:
        case Heading(text, note):
            aside = f" \\textnormal{{\\small({tex(note)})}}" if note else ""
            return f"\\subsection*{{{_prose(text)}{aside}}}"
        case Paragraph(parts):
            return "".join(_prose(p) if isinstance(p, str) else f"${p.latex}$" for p in parts)
        case Equation():
            return _block([block])
        case list():
            lines = " \\\\\n".join(line for each in block for line in _equation(each))
            return f"\\begin{{align*}}\n{lines}\n\\end{{align*}}"
        case Matrix():
            return _matrix(block)
        case Table(header, rows):
            columns = "l" * (len(header) - 1) + r">{\raggedright\arraybackslash}X"
            body = [_row(header) + r" \hline", *map(_row, rows)]
            return "\n".join(
                [f"\\begin{{tabularx}}{{\\textwidth}}{{{columns}}}", *body, r"\end{tabularx}"]
            )
        case StateDiagram():
            return _centred(_tikz(block), f"\\par{{\\small {_prose(block.caption)}}}")
        case Verbatim():
            pieces = (
                line[at : at + CODE_WIDTH]
                for line in block.lines
                for at in range(0, len(line) or 1, CODE_WIDTH)
            )
            shown = "\n".join(f"\\mbox{{{tex(piece, typewriter=True)}}}\\par" for piece in pieces)
            return f"\\smallskip{{\\ttfamily\\footnotesize\\parskip=0pt\n{shown}}}"


def _prose(text: str) -> str:
    return "".join(
        f"\\texttt{{{tex(piece, typewriter=True)}}}" if quoted else tex(piece)
        for piece, quoted in quoted_parts(text)
    )


def _row(cells: Iterable[str]) -> str:
    return " & ".join(map(_prose, cells)) + r" \\"


def _centred(content: str, below: str = "") -> str:
    return f"\\begin{{center}}\\fit{{1}}{{{content}}}{below}\\end{{center}}"


def _equation(equation: Equation) -> Iterable[str]:
    share = 0.58 if any(step.note for step in equation.steps) else 0.82
    for n, step in enumerate(equation.steps):
        body = step.body.latex
        if len(step.body.text) > LONG:
            body = f"\\fit{{{share}}}{{$\\displaystyle {body}$}}"
        start = r"&\quad " if n and step.sign != "=" else f"{'' if n else equation.left.latex} &"
        note = f" && \\fit{{.28}}{{\\footnotesize {_prose(step.note)}}}" if step.note else ""
        yield f"{start}{maths.sign(step.sign).latex} {body}{note}"


def _matrix(matrix: Matrix) -> str:
    head, *labels = (
        " & ".join(f"\\text{{\\footnotesize {tex(label)}}}" for label in group)
        for group in (matrix.labels, *([label] for label in matrix.labels))
    )
    rows = (" & ".join([n, *cells]) for n, cells in zip(labels, matrix.cells, strict=True))
    body = " \\cr\n".join([f"& {head}", *rows])
    return _centred(f"${maths.name(matrix.name).latex} = \\bordermatrix{{{body} \\cr}}$")


def _point(point: complex) -> str:
    return f"({point.real:.1f},{point.imag:.1f})"


def _tikz(graph: StateDiagram) -> str:
    drawing = draw(graph)
    lines = [r"\begin{tikzpicture}[x=.56pt, y=-.56pt, >=stealth, font=\ttfamily\footnotesize]"]
    for curve in drawing.curves:
        lines.append(
            r"\draw[->] {} .. controls {} and {} .. {};".format(*map(_point, curve.points))
        )
    for oval in drawing.ovals:
        radii = f"x radius={oval.half_width:.1f}, y radius={RADIUS}"
        label = f"node {{{tex(oval.label, typewriter=True)}}}"
        rim = "double" if oval.state.final else ""
        lines.append(f"\\draw[{rim}] {_point(oval.centre)} ellipse [{radii}] {label};")
        if oval.state.initial:
            lines.append(r"\draw[->] {} -- {};".format(*map(_point, oval.entry)))
    for curve in drawing.curves:
        label = tex(curve.label, typewriter=True)
        lines.append(f"\\node[fill=white, inner sep=1pt] at {_point(curve.label_at)} {{{label}}};")
    return "\n".join([*lines, r"\end{tikzpicture}"])
