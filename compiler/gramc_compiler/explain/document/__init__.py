"""What `inspect` shows, as one plain document, and the four ways of printing it.

Nothing here imports sympy, so a cached document is printed without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gramc_compiler.explain.document.blocks import Document

VIEWS = {
    "automaton": "State graph",
    "matrix": "Matrix and capacity",
    "chain": "Maximum entropy chain",
    "energy": "Energy",
    "gradient": "Gradient",
    "meanfield": "Mean field",
    "plan": "Plan",
    "kernel": "Kernel source",
}
FORMS = ("text", "latex", "json", "html")


def printed(document: "Document", form: str) -> str:
    """The document in a form, by the module `as_FORM`, which is imported only now."""
    text: str = getattr(import_module(f"{__name__}.as_{form}"), f"as_{form}")(document)
    return text
