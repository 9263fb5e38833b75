"""The correction that keeps belief propagation over links from false certainty.

Two close curves can trade links around a cycle of four dots, where plain belief propagation drives
one choice to certainty. So a dot that favours a link counts the rival links in its place more, by
the link's odds to the power 3/16. That power was chosen for calibration on simulated scenes.
"""

import math

from gramc.backend.jit import inlined


@inlined
def rivalry(odds: float) -> float:
    """The share by which the rivals of a link with these odds count more."""
    eighth = math.sqrt(math.sqrt(math.sqrt(odds)))
    return eighth * math.sqrt(eighth) - 1
