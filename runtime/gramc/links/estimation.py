"""Chooses the EM that suits some scenes: bindings go in, and a fit comes out."""

import time
from collections.abc import Sequence
from dataclasses import replace

from gramc.links import thickness
from gramc.links.binding import Binding
from gramc.links.report import DotFit
from gramc.links.teams import team_of
from gramc.links.timed import fitting as in_films
from gramc.solving import Options


def estimate(bindings: Sequence[Binding], names: Sequence[str], options: Options) -> DotFit:
    began = time.perf_counter()
    chosen = in_films.estimate if in_films.suits(bindings, names) else thickness.estimate
    with team_of(options.threads):
        fit = chosen(bindings, names, options)
    return replace(fit, seconds=time.perf_counter() - began)
