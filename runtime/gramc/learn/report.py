"""What a fit found and has to report, whatever the model: a `Fit` goes in, and a result out."""

from dataclasses import dataclass, field, replace
from typing import Any

from gramc.backend.arrays import Array, plain
from gramc.result import Result


@dataclass
class Fit:
    params: dict[str, Array]
    method: str = "em"
    start: str = "file"
    steps: int = 0  # passes over the data
    settled: bool = True
    approximate: bool = False  # whether it rests on draws
    log_likelihood: float | None = None
    standard_errors: dict[str, Array] = field(default_factory=dict)
    errors: float | None = None  # under that loss: the mean share of a class that `map` gets wrong
    redundancy: float | None = None  # lines that counted as one, against the prior of the pieces
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)

    @property
    def diagnostics(self) -> dict[str, Any]:
        names = ("start", "steps", "settled", "approximate", "errors", "redundancy")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def reported(self, result: Result) -> Result:
        """The result of any task, with this fit's errors, notes and time."""
        unsettled = [f"The fit had not settled after {self.steps:,} steps."] * (not self.settled)
        return replace(
            result,
            standard_errors={name: plain(each) for name, each in self.standard_errors.items()},
            notes=[*self.notes, *unsettled, *result.notes],
            timings={"fit": self.seconds} | result.timings,
        )
