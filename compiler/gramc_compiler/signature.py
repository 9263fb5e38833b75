"""What the compiler is told of a run. It never sees data, so new data compile nothing."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.errors import Source


@dataclass(frozen=True)
class Origin:
    """A source, and the values of the params that shape the model, as nested tuples."""

    source: Source
    structure: tuple[tuple[str, Any], ...] = ()

    @property
    def params(self) -> dict[str, NDArray[np.float64]]:
        return {name: np.array(value, np.float64) for name, value in self.structure}


Ending = Literal["draw", "tally", "langevin", "meanfield", "descent"]
AVERAGING = ("meanfield", "descent")  # these hold probabilities, where the others hold symbols


@dataclass(frozen=True)
class SiteSignature:
    ending: Ending
    uniform: tuple[str, ...] = ()  # inputs that are one constant
    rings: tuple[tuple[str, int], ...] = ()  # periodic axes so short that terms meet themselves
    precise: bool = False  # float64, for energies so large that float32 would blur them
    infinite: bool = False  # whether params or inputs hold infinities
    device: str = "cpu"  # or "cuda"
