"""What `inspect` shows, as one plain document, and the four ways of printing it.

Nothing here imports sympy, so a cached document is printed without it.
"""

from gramc_compiler.document.as_html import as_html
from gramc_compiler.document.as_json import as_json
from gramc_compiler.document.as_latex import as_latex
from gramc_compiler.document.as_text import as_text

FORMS = {"text": as_text, "latex": as_latex, "json": as_json, "html": as_html}
