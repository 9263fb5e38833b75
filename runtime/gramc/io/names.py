"""Names for files and folders, from names in a model, labels in a table and users' paths.

In comes any text. Out come plain names that differ from one another.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

LONGEST = 60  # characters, which may take four bytes each


def distinct(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Plain names, each of which differs from the rest even where letter case is ignored."""
    found, taken = [], {name.casefold() for name in reserved}
    copies: dict[str, int] = {}
    for name in names:
        plain = unique = re.sub(r"[^\w.+-]+", "_", name)[-LONGEST:].strip(".") or "_"
        while unique.casefold() in taken:
            copies[plain] = copies.get(plain, 1) + 1
            unique = f"{plain}_{copies[plain]}"
        found.append(unique)
        taken.add(unique.casefold())
    return found


def of_paths(paths: Sequence[Path]) -> list[str]:
    """The paths' stems; or, where those repeat, as much of each as tells them apart."""
    common = os.path.commonpath([path.parent for path in paths])
    whole = [path.relative_to(common) for path in paths]
    bare = [Path(str(path).removesuffix(".gz")).with_suffix("") for path in whole]
    for names in ([path.name for path in bare], list(map(str, bare))):
        if len(set(names)) == len(names):
            return names
    return list(map(str, whole))
