"""Demonstrations on made-up data. Each module here has `DEMOS`, a function of a seed by name."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from PIL.Image import Image


@dataclass(frozen=True)
class Demo:
    picture: Image
    measured: dict[str, float]


def demos() -> dict[str, Callable[[int], Demo]]:
    modules = (
        import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    )
    return {name: demo for each in modules for name, demo in getattr(each, "DEMOS", {}).items()}
