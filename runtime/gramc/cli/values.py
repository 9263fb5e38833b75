"""The forms that a VALUE takes: a number, a list, or a file with its part and its levels.

In comes the text after `=`. Out comes a number, an array, a `FileValue`, or the files of a glob.
"""

import glob
import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gramc.io import colours
from gramc.io.zarrs import is_zarr
from gramc_compiler.errors import DataError

NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.IGNORECASE)
LOOKS_LIKE_PATH = re.compile(r"[*./\\]")
WILDCARD = re.compile(r"[*?[]")
LEVEL = r"-?\d+|other|\?"
COLOUR = "|".join([LEVEL, "#[0-9a-f]{6}", *colours.NAMES])
LEVELS = re.compile(rf"(.+?)(?::((?:{LEVEL})(?:,(?:{LEVEL}))+))?", re.DOTALL)
# Only a picture has colours, since a table may have columns of those names.
PAINTED = re.compile(rf"(.+):((?:{COLOUR})(?:,(?:{COLOUR}))+)", re.DOTALL | re.IGNORECASE)


class FileValue(NamedTuple):
    """`path:part:levels`."""

    path: Path
    part: str | None = None
    levels: str | None = None  # the value in the file that stands for each symbol

    def __str__(self) -> str:
        return ":".join(str(piece) for piece in self if piece)


def parse_file(text: str) -> FileValue:
    """A file's path, part and levels. Shells leave a `~` after `=` alone, so this expands it."""
    text = os.path.expanduser(text)
    if os.path.exists(text) or not (match := LEVELS.fullmatch(text)):
        return FileValue(Path(text))
    if (painted := PAINTED.fullmatch(text)) and painted[1].lower().endswith(colours.SUFFIXES):
        return FileValue(Path(painted[1]), None, painted[2])
    path, colon, part = match[1].rpartition(":")
    if colon and Path(path).suffix and not os.path.exists(match[1]):
        return FileValue(Path(path), part or None, match[2])
    return FileValue(Path(match[1]), None, match[2])


def parse_literal(text: str) -> Any:
    """A number, or a list of them with or without its outer brackets; None for anything else."""
    text = text.replace("−", "-")
    if NUMBER.sub("", text).strip("[], \t"):
        return None
    try:
        items = json.loads(f"[{NUMBER.sub(lambda match: _as_json(match[0]), text)}]")
        np.asarray(items, dtype=float)
    except (ValueError, OverflowError, RecursionError):
        return None
    return items[0] if len(items) == 1 else items


def _as_json(number: str) -> str:
    return json.dumps(int(number) if number.lstrip("+-").isdigit() else float(number))


def matches(text: str) -> list[FileValue] | None:
    """The files that a glob stands for, in order. None for a value that is no glob."""
    value = parse_file(text)
    pattern = str(value.path)
    is_glob = WILDCARD.search(pattern) and LOOKS_LIKE_PATH.search(pattern)
    if not is_glob or parse_literal(text) is not None or os.path.exists(pattern):
        return None
    paths = glob.glob(pattern, recursive=True)
    found = sorted((p for p in paths if os.path.isfile(p) or is_zarr(Path(p))), key=_natural_order)
    if not found:
        raise DataError(f"no file matches `{pattern}`")
    return [value._replace(path=Path(file)) for file in found]


def _natural_order(path: str) -> tuple[list[tuple[str, int]], str]:
    """A key that sorts numbers by value, so that images and their masks fall in one order."""
    pieces = re.findall(r"([^\W\d_]+)|(\d+)", path)
    return [(letters, int(digits or 0)) for letters, digits in pieces], path
