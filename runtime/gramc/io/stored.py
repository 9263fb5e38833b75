"""Params that are kept beside a model: its declarations go in, and a source with them comes out."""

import json
from dataclasses import replace
from importlib import resources
from pathlib import Path

import numpy as np

from gramc.io.report import read_params
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError, Source, SourceError


def with_stored_params(declarations: Declarations, folder: Path) -> Source:
    """A copy of a bundled model finds the bundled params, unless it has some of its own."""
    source, name = declarations.source, declarations.params_file
    assert name is not None
    folders = folder, Path(str(resources.files("gramc.grammars")))
    paths = (each / f"{name.text}.json" for each in folders)
    if (path := next(filter(Path.is_file, paths), None)) is None:
        hint = "Copy there the result.json that `gramc fit -o` wrote."
        raise SourceError(f"there is no {name.text}.json beside this file", name.span, hint)
    defaults, saved = declarations.constants().params, read_params(path)[0]
    values = {
        name: np.asarray(saved[name], float) for name in declarations.to_fit(()) if name in saved
    }
    if not values:
        raise DataError(f"{path}: this holds none of the params that {source.name} marks `fit`")
    for param, value in values.items():
        if value.ndim != (rank := defaults[param].ndim):
            raise DataError(
                f"{path}: `{param}` has {value.ndim} axes here, and {rank} in the model"
            )
    return replace(source, stored=json.dumps({n: each.tolist() for n, each in values.items()}))
