"""Chooses the EM that suits some scenes: bindings in, fitted params and diagnostics out."""

from collections.abc import Sequence
from typing import Any

from gramc.backend.arrays import Array
from gramc.links import fitting
from gramc.links.binding import Binding
from gramc.links.timed import fitting as in_films
from gramc.solving import Options


def estimate(
    bindings: Sequence[Binding], names: Sequence[str], options: Options
) -> tuple[dict[str, Array], dict[str, Any]]:
    chosen = in_films.estimate if in_films.suits(bindings, names) else fitting.estimate
    return chosen(bindings, names, options)
