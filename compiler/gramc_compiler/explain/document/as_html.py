"""A document as one page that needs no network and no script: MathML, SVG and a style sheet.

In comes a document. Out comes a whole page, or a fragment for a notebook.
"""

from collections.abc import Iterable
from html import escape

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
from gramc_compiler.explain.document.drawing import LETTER, LINE, RADIUS, Curve, Oval, draw
from gramc_compiler.explain.document.maths import Math
from gramc_compiler.explain.document.style import CONTENT_STYLE, PAGE_STYLE

MOST_LINES_UNFOLDED = 30
_ZERO = '<span class="zero">0</span>'
_NO_BREAK = "&#8288;"  # or a comma after a formula could begin a line
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def as_html(document: Document) -> str:
    title = escape(document.title)
    links = "".join(f'<a href="#{s.view}">{escape(s.title)}</a>' for s in document.sections)
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8"/>',
            '<meta name="viewport" content="width=device-width, initial-scale=1"/>',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"/>',
            f"<title>{title}</title>\n<style>{PAGE_STYLE}</style>\n</head>\n<body>",
            f"<header><h1>{title}</h1><nav>{links}</nav></header>",
            as_fragment(document),
            "</body>\n</html>",
        ]
    )


def as_fragment(document: Document) -> str:
    """HTML for a place inside another page, such as a notebook. Its styles reach nothing else."""
    parts = [f'<div class="gramc">\n<style>{CONTENT_STYLE}</style>']
    for section in document.sections:
        parts.append(f'<section id="{section.view}">\n<h2>{escape(section.title)}</h2>')
        parts += [*map(_block, grouped(section.blocks)), "</section>"]
    return "\n".join([*parts, "</div>"])


def _block(block: Block | list[Equation]) -> str:
    match block:
        case Heading(text, note):
            return f"<h3>{_prose(text)} <small>{escape(note)}</small></h3>"
        case Paragraph(parts):
            pieces = (_prose(p) if isinstance(p, str) else _math(p) + _NO_BREAK for p in parts)
            return f"<p>{''.join(pieces)}</p>"
        case Equation():
            return _block([block])
        case list():
            return f'<div class="equations">{"".join(map(_equation, block))}</div>'
        case Matrix():
            return _matrix(block)
        case Table(header, rows):
            body = "".join(f"<tr>{_cells('td', row)}</tr>" for row in rows)
            return f'<div class="wide"><table><tr>{_cells("th", header)}</tr>{body}</table></div>'
        case StateDiagram():
            return f"<figure>{_svg(block)}<figcaption>{_prose(block.caption)}</figcaption></figure>"
        case Verbatim():
            lines = block.lines
            shown = "<pre>{}</pre>".format(escape("\n".join(lines)))
            if len(lines) <= MOST_LINES_UNFOLDED:
                return shown
            return f"<details><summary>{len(lines):,} lines</summary>{shown}</details>"


def _prose(text: str) -> str:
    return "".join(
        f"<code>{escape(piece)}</code>" if quoted else escape(piece)
        for piece, quoted in quoted_parts(text)
    )


def _math(part: Math, displayed: bool = False) -> str:
    style = ' displaystyle="true"' * displayed
    return f'<math alttext="{escape(part.text)}"{style}>{part.mathml}</math>'


def _cells(tag: str, cells: Iterable[str]) -> str:
    return "".join(f"<{tag}>{_prose(cell)}</{tag}>" for cell in cells)


def _equation(equation: Equation) -> str:
    return "\n".join(
        f'<span class="left">{"" if n else _math(equation.left, True)}</span>'
        f"<span>{_math(maths.sign(step.sign), True)}</span>"
        f"<span>{_math(step.body, True)}</span><small>{_prose(step.note)}</small>"
        for n, step in enumerate(equation.steps)
    )


def _matrix(matrix: Matrix) -> str:
    rows = [
        _cells("th", [label])
        + "".join(f"<td>{_ZERO if cell == '0' else cell}</td>" for cell in row)
        for label, row in zip(matrix.labels, matrix.cells, strict=True)
    ]
    body = "".join(f"<tr>{row}</tr>" for row in [_cells("th", ["", *matrix.labels]), *rows])
    left = _math(maths.row(maths.name(matrix.name), maths.sign(" = ")))
    return f'<div class="matrix wide">{left}<table>{body}</table></div>'


def _point(point: complex) -> str:
    return f"{point.real:.1f} {point.imag:.1f}"


def _label(text: str, at: complex) -> str:
    return f'<text x="{at.real:.1f}" y="{at.imag:.1f}">{escape(text)}</text>'


def _arc_label(curve: Curve) -> str:
    """An arc's label, on a patch that hides the arc behind it."""
    size = complex(LETTER * len(curve.label) + 5, LINE)
    corner = curve.label_at - size / 2
    place = f'x="{corner.real:.1f}" y="{corner.imag:.1f}" width="{size.real:.1f}" height="{LINE}"'
    return f'<rect {place} rx="5"/>{_label(curve.label, curve.label_at)}'


def _arrow(points: tuple[complex, ...]) -> str:
    """A line or a cubic curve. Its head is drawn out, since a marker's id could clash in a page."""
    start, tip = points[0], points[-1]
    back = (points[-2] - tip) / abs(points[-2] - tip)
    head = " ".join(_point(tip + back * corner) for corner in (0, 9 + 3.4j, 7, 9 - 3.4j))
    way = f"M{_point(start)} {'C' if len(points) > 2 else 'L'}{' '.join(map(_point, points[1:]))}"
    return f'<path d="{way}"/><polygon points="{head}"/>'


def _oval(oval: Oval) -> str:
    rings = "".join(
        f'<ellipse cx="{oval.centre.real:.1f}" cy="{oval.centre.imag:.1f}" '
        f'rx="{oval.half_width - inset:.1f}" ry="{RADIUS - inset}"/>'
        for inset in ((0, 3) if oval.state.final else (0,))
    )
    entry = _arrow(oval.entry) if oval.state.initial else ""
    label = _label(oval.label, oval.centre)
    return f"<g><title>{escape(oval.state.label)}</title>{entry}{rings}{label}</g>"


def _svg(graph: StateDiagram) -> str:
    drawing = draw(graph)
    box = f'viewBox="{_point(drawing.corner)} {_point(drawing.size)}"'
    return "\n".join(
        [
            f'<svg role="img" aria-label="state graph" width="{drawing.size.real:.0f}" {box}>',
            *(_arrow(curve.points) for curve in drawing.curves),
            *map(_oval, drawing.ovals),
            *map(_arc_label, drawing.curves),
            "</svg>",
        ]
    )
