"""One task on one model, ready for any data set. It is what a worker is sent.

In come bindings and a folder. Out come a `Result` and its files.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gramc.backend import compiled
from gramc.backend.cache import code_digest, digest
from gramc.cli.bindings import Bindings, declarations
from gramc.cli.draws import run_in_pieces
from gramc.cli.workers import Workers
from gramc.graph.bind import bind_params
from gramc.io.atomic import check_writable
from gramc.io.report import SCORES, as_json, versions
from gramc.model import Model
from gramc.result import Result
from gramc_compiler.syntax import tree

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
        output = OutputFolder(
            folder, model.array_axes, names, dots, model.object_axes, self._layers
        )
        if dots is None:
            return output
        visual = compiled.stage("pipeline:visual", bind_params(declarations(model), {})[1])
        columns = output.columns + ("kind",) * (len(visual.curve_kinds) > 1)
        output = replace(output, frames=model.frames_name, columns=columns)
        if not declarations(model).has_dots_on_fields:
            return output
        attached = {each.name.text for each in declarations(model).all(tree.Attached)}
        own = tuple(name for name in names if name not in attached)
        return replace(output, names=own, dots_on_image=True)

    @cached_property
    def _layers(self) -> dict[str, str]:
        from gramc.graph.layers import layered_fields

        declared = declarations(self.model)
        has_images = any(len(self.model.axes_of(name)) > 1 for name in declared.names("field"))
        if not (has_images and declared.all(tree.Follows)):
            return {}
        return layered_fields(compiled.program(bind_params(declared, {})[1]))

    def run(
        self, bindings: Bindings, folder: Path | None, workers: Workers
    ) -> tuple[Result, list[Path]]:
        """The result, and the files that it was written to."""
        output = None if folder is None else self.output(folder)
        if output:
            check_writable(output.possible_paths(), bindings.files)
        truth = None
        if bindings.truth:
            from gramc.cli.truth import read_truth

            truth = read_truth(self.model, self.task, bindings)
        result = run_in_pieces(self.model, self.task, bindings.data, self.options, workers)
        if truth:
            result.diagnostics[SCORES] = truth.scores(result)
        if output is None:
            return result, []
        known = {truth.name: truth.labels} if truth else {}
        output = replace(output, inputs=tuple(bindings.files), truths=known)
        return result, output.write(result, bindings.data, bindings.sources)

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
