"""The data and axes that a result is drawn beside. In comes a `Result`, and out comes a PNG."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gramc.result import Result


@dataclass(frozen=True, eq=False)
class Backdrop:
    data: Mapping[str, Any]
    axes: Mapping[str, tuple[str, ...]]  # of the model's fields, inputs and observations
    dots: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """The data stay behind: they may be large, or hold an operator that cannot be pickled."""
        return Backdrop, ({}, self.axes, self.dots)

    def as_png(self, result: Result) -> bytes | None:
        """The result's picture; None if there is nothing to show."""
        from gramc.pictures.results import picture  # which needs Pillow

        if (drawn := picture(result, self.data, self.axes, self.dots)) is None:
            return None
        drawn.save(stream := io.BytesIO(), "PNG", compress_level=3)
        return stream.getvalue()
