"""Dots that are listed more than once: a scene goes in, and one with each place once comes out.

No law of densities draws one place twice, so copies would pull a fit to a step or a width of 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.binding import Binding
from gramc.links.curves import Curves
from gramc.links.nearness import originals_of
from gramc.links.outcome import AXES, CLUTTER
from gramc.links.scene import NEXT
from gramc.result import Result


@dataclass(frozen=True)
class Distinct:
    binding: Binding
    places: Array | None = None  # for each dot as given, its row there; None if there are no copies

    @classmethod
    def of(cls, binding: Binding) -> "Distinct":
        """Labels, frames and measured directions tell dots at one place apart."""
        scene, visual = binding.observed(), binding.visual
        if binding.successors is not None or visual.frames or visual.directions:
            return cls(binding)
        originals = originals_of(scene.points)
        kept = originals == np.arange(len(scene))
        if kept.all():
            return cls(binding)
        once = binding.with_dots(np.flatnonzero(kept))
        return cls(once, (kept.cumsum() - 1)[originals])

    def restored(self, result: Result) -> Result:
        """A copy follows its original along the curve, and is clutter if that is."""
        if self.places is None:
            return result
        arrays = {name: own if name in AXES else own[self.places] for name, own in result.items()}
        dots = np.lexsort((arrays["order"], arrays["curve"]))
        ranked = arrays["curve"][dots]
        firsts = np.flatnonzero((ranked == CLUTTER) | (np.diff(ranked, prepend=CLUTTER) != 0))
        curves = Curves(dots, np.append(firsts, len(dots)))
        arrays |= {NEXT: (successors := curves.successors()), "order": curves.ranks()}
        if "link" in arrays:
            arrays["link"][(successors >= 0) & (self.places[successors] == self.places)] = 1
        copies = len(self.places) - len(self.binding.observed())
        note = f"The energy leaves out {copies:,} dots that repeat others. They follow those."
        return replace(result, arrays=arrays, notes=[*result.notes, note])
