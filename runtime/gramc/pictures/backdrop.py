"""The data, axes and units that a result is drawn beside."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Backdrop:
    data: Mapping[str, Any]
    axes: Mapping[str, tuple[str, ...]]  # of the model's fields, inputs and observations
    dots: str | None = None
    objects: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the axes of such lets
    spacing: Mapping[str, float] = field(default_factory=dict)  # of the axes that have a length
    truths: Mapping[str, Any] = field(default_factory=dict)  # of some of a result's arrays

    def __reduce__(self) -> tuple[Any, ...]:
        """The data stay behind: they may be large, or hold an operator that cannot be pickled."""
        return Backdrop, ({}, self.axes, self.dots, self.objects)
