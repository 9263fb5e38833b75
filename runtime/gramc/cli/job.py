"""One task on one model, ready for any data set. It is what a worker is sent.

In come bindings and a folder. Out come a `Result` and its files.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gramc.backend.cache import code_digest, digest
from gramc.cli.bindings import Bindings
from gramc.cli.draws import run_in_pieces
from gramc.cli.workers import Workers
from gramc.io.atomic import check_writable
from gramc.io.report import as_json, versions
from gramc.model import Model
from gramc.result import Result

if TYPE_CHECKING:
    from gramc.io.write import OutputFolder

CHANGE_NO_RESULT = ("threads", "progress")


@dataclass(frozen=True)
class Job:
    model: Model
    task: str
    options: dict[str, Any]

    def output(self, folder: Path) -> "OutputFolder":
        from gramc.io.write import OutputFolder

        model, dots = self.model, self.model.dots_name
        made = ("field", "observation") if self.task == "simulate" or dots else ("field",)
        names = tuple(name for name, kind in model.names.items() if kind in made)
        return OutputFolder(folder, model.array_axes, names, dots)

    def run(
        self, bindings: Bindings, folder: Path | None, workers: Workers
    ) -> tuple[Result, list[Path]]:
        """The result, and the files that it was written to."""
        output = None if folder is None else self.output(folder)
        if output:
            check_writable(output.possible_paths(), bindings.files)
        result = run_in_pieces(self.model, self.task, bindings.data, self.options, workers)
        return result, output.write(result, bindings.data, bindings.sources) if output else []

    def settings(self, particulars: Sequence[object]) -> str:
        """A digest of all that decides a result, but for the contents of its files."""
        options = {k: v for k, v in sorted(self.options.items()) if k not in CHANGE_NO_RESULT}
        return digest(
            _version(), self.model.source.text, self.task, as_json([options, particulars])
        )


@cache
def _version() -> str:
    """A digest of the versions and the code, which an install from git changes alone."""
    return digest(code_digest(), versions())
