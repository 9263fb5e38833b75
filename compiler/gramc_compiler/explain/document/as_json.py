"""Prints a document as JSON, for other programs. Mathematics comes as text and as LaTeX."""

import json
import math
from dataclasses import asdict
from typing import Any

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
)
from gramc_compiler.explain.document.maths import Math

_TYPES: dict[type, str] = {
    Heading: "heading",
    Paragraph: "paragraph",
    Equation: "equation",
    Matrix: "matrix",
    Table: "table",
    StateDiagram: "graph",
    Verbatim: "code",
}


def as_json(document: Document) -> str:
    sections = [
        {
            "view": section.view,
            "title": section.title,
            "blocks": [{"type": _TYPES[type(b)], **_fields(b)} for b in section.blocks],
        }
        for section in document.sections
    ]
    return json.dumps({"title": document.title, "sections": sections}, indent=1, ensure_ascii=False)


def _forms(maths: Math) -> dict[str, str]:
    return {"text": maths.text, "latex": maths.latex}


def _fields(block: Block) -> dict[str, Any]:
    match block:
        case Paragraph(parts):
            return {"text": "".join(p if isinstance(p, str) else p.text for p in parts)}
        case Equation(left, steps):
            lines = [{"sign": s.sign, **_forms(s.body), "note": s.note} for s in steps]
            return {**_forms(block.whole), "left": _forms(left), "lines": lines}
        case Matrix(name, labels, values):
            rows = [[value if math.isfinite(value) else None for value in row] for row in values]
            return {"name": name, "labels": labels, "values": rows}
    return asdict(block)
