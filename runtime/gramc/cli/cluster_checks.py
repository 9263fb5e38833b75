"""Checks that the workers of a running cluster have this gramc, and share this machine's files.

In come a dask client and some of its workers. Out comes nothing, or a refusal that names one.
"""

import secrets
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gramc.backend.cache import source_digest
from gramc.io import finished
from gramc.io.atomic import partial_path
from gramc_compiler.errors import DataError


def check_source(client: Any, workers: list[str]) -> None:
    def digest_there() -> str:  # nested, so that it is sent whole to a worker that lacks it
        try:
            from gramc.backend.cache import source_digest
        except ImportError:
            return ""
        return source_digest()

    for worker, found in client.run(digest_there, workers=workers).items():
        if found != source_digest():
            raise DataError(
                f"the worker {worker} does not have the same gramc as this command. "
                "Install this one there, and start the worker again."
            )


def check_files(
    client: Any, workers: list[str], inputs: Collection[Path], folder: Path | None
) -> None:
    """Copies of the inputs will do, but results must come back through a disk that is shared."""
    paths = list({path.absolute() for path in inputs})
    with ExitStack() as stack:
        if folder is not None:
            there = next(each for each in (folder / "-").absolute().parents if each.exists())
            (mark := partial_path(there)).write_text(secrets.token_hex())
            stack.callback(mark.unlink)
            for worker, sees in client.run(_exists, mark, workers=workers).items():
                if not sees:
                    raise DataError(
                        f"the worker {worker} has a disk of its own at {there}, so its results "
                        "would not come back. Give a `-o` that every worker shares."
                    )
    own = _states(paths)
    for worker, states in client.run(_states, paths, workers=workers).items():
        for path in (path for path in paths if states[path] != own[path]):
            copy = states[path] and client.run(finished.digests, [path], workers=[worker])[worker]
            if not (copy and own[path] and copy == finished.digests([path])):
                raise DataError(f"the worker {worker} does not have this machine's {path}")


def _states(paths: list[Path]) -> dict[Path, tuple[int, int] | None]:
    return {path: _state(path) for path in paths}


def _state(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_ctime_ns) if path.exists() else None


def _exists(path: Path) -> bool:
    return path.exists()
