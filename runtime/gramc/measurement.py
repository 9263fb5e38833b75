"""What a run says of one measure."""

from dataclasses import dataclass
from typing import Any

from gramc.backend.arrays import Array


@dataclass(frozen=True, eq=False)
class Measurement:
    """Each part is a number, or an array on the measure's axes."""

    value: Any
    error: Any = 0.0  # the standard error of `value`
    sd: Any = None  # of a plain measure under the model
    trace: Array | None = None  # [chain, look, *axes]
