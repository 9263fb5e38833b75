"""What every fit of a visual grammar reports."""

from dataclasses import dataclass, field
from typing import Any

from gramc.learn.report import Fit

LEAST_DOTS = 3
TOO_FEW = "The dots are too few to fit params to."


@dataclass
class DotFit(Fit):
    """A fit of a visual grammar."""

    log_evidence: float | None = None  # an estimate, where some dots have no labels
    held: list[str] = field(default_factory=list)

    @property
    def diagnostics(self) -> dict[str, Any]:
        found = super().diagnostics | {"rounds": self.steps, "converged": self.settled}
        own = {name: getattr(self, name) for name in ("log_likelihood", "log_evidence", "held")}
        return found | {name: value for name, value in own.items() if value not in (None, [])}
