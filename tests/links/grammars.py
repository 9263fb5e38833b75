"""Visual grammars unlike the bundled ones, each beside its rules written out in numpy."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

import gramc


def norm(v):
    return np.linalg.norm(v, axis=-1)


def angle(u, v):
    return np.arccos(np.clip((u * v).sum(axis=-1) / (norm(u) * norm(v)), -1, 1))


@dataclass
class Case:
    rules: str
    # (source or None for the root, target, probability, energy of p, a, q, b, how b comes about)
    productions: list
    params: str = ""
    stops: dict = field(init=False)

    def __post_init__(self):
        kinds = {None, *(production[1] for production in self.productions)}
        self.stops = {k: 1 - sum(p[2] for p in self.productions if p[0] == k) for k in kinds}

    @property
    def text(self):
        return source(self.rules, self.params)


def source(rules, params=""):
    return f"""{params}
visual grammar V {{
  p, q: point
  a, b: direction
{rules}
}}
observe dots[n, dim] ~ scramble(dot)
"""


@cache
def model(name):
    return gramc.compile(CASES[name].text)


ROOT = "root -> root c(p, a) @ 0.7 energy norm(p)^2 / 2 | nothing\n"
START = (None, "c", 0.7, lambda p, a, q, b: norm(q) ** 2 / 2, "new")


def one_step(text, energy, direction="new", params=""):
    onward = "a" if direction == "kept" else "b"
    rule = f"c(p, a) -> dot(p) c(q, {onward}) @ 0.8 energy {text} | dot(p)"
    return Case(ROOT + rule, [START, ("c", "c", 0.8, energy, direction)], params)


def smooth(step, bend):
    return lambda p, a, q, b: (
        (norm(q - p) - step) ** 2 / 0.02 + angle(q - p, a) ** 2 / 0.02 + angle(a, b) ** 2 / bend
    )


def smooth_text(step, bend):
    return f"((norm(q - p) - {step})^2 + angle(q - p, a)^2) / 0.02 + angle(a, b)^2 / {bend}"


WIND = np.array([0.3, 0.1])
CASES = {
    "smooth": one_step(smooth_text(0.5, 0.6), smooth(0.5, 0.6)),
    "walk": Case(
        """root -> w(p) root @ 0.5 energy norm(p) | root dot(p) @ 0.3 energy norm(p)^2 / 4 | nothing
        w(p) -> w(q) dot(p) @ 0.7 energy norm(q - p - wind) / 0.15 | dot(p)""",
        [
            (None, "w", 0.5, lambda p, a, q, b: norm(q), "none"),
            (None, "dot", 0.3, lambda p, a, q, b: norm(q) ** 2 / 4, "none"),
            ("w", "w", 0.7, lambda p, a, q, b: norm(q - p - WIND) / 0.15, "none"),
        ],
        "param wind = [0.3, 0.1]",
    ),
    "gaps": Case(
        f"""{ROOT} c(p, a) -> dot(p) c(q, b) @ w[0] energy {smooth_text(0.4, 0.3)}
            | dot(p) c(q, b) @ w[1] energy {smooth_text(0.8, 0.6)} | dot(p)""",
        [START, ("c", "c", 0.6, smooth(0.4, 0.3), "new"), ("c", "c", 0.2, smooth(0.8, 0.6), "new")],
        "param w = [0.6, 0.2]",
    ),
    "switching": Case(
        f"""{ROOT} c(p, a) -> dot(p) c(q, b) @ 0.6 energy {smooth_text(0.5, 0.3)}
            | dot(p) tail(q) energy {smooth_text(0.3, 1).rpartition("+")[0]}
        tail(p) -> dot(p) tail(q) @ 0.5 energy norm(q - p)^2 / 0.1 | dot(p)""",
        [
            START,
            ("c", "c", 0.6, smooth(0.5, 0.3), "new"),
            ("c", "tail", 0.4, smooth(0.3, np.inf), "none"),
            ("tail", "tail", 0.5, lambda p, a, q, b: norm(q - p) ** 2 / 0.1, "none"),
        ],
    ),
    "ahead": one_step(
        "norm(q - p - step * a)^2 / 0.02 - 4 * cos(angle(a, b))",
        lambda p, a, q, b: norm(q - p - 0.5 * a) ** 2 / 0.02 - 4 * np.cos(angle(a, b)),
        params="param half = 0.25\nlet step = 2 * half",
    ),
    "turns first": one_step(
        "norm(q - p - b / 2)^2 / 0.02 + 3 * norm(a - b)^2",
        lambda p, a, q, b: norm(q - p - b / 2) ** 2 / 0.02 + 3 * norm(a - b) ** 2,
    ),
    "lines": one_step(
        "(norm(q - p) - 0.5)^2 / 0.02 + angle(q - p, a)^2 / 0.08",
        lambda p, a, q, b: (norm(q - p) - 0.5) ** 2 / 0.02 + angle(q - p, a) ** 2 / 0.08,
        "kept",
    ),
    "stiff": one_step(
        "(norm(q - p) - 0.5)^2 / 0.02 + angle(q - p, a)^2 / 0.18 + angle(a, b)^2 / 0.02",
        lambda p, a, q, b: (
            (norm(q - p) - 0.5) ** 2 / 0.02 + angle(q - p, a) ** 2 / 0.18 + angle(a, b) ** 2 / 0.02
        ),
    ),
    "arcs": one_step(
        "(norm(q - p) - 0.5)^2 / 0.02 + angle(q - p, a + b)^2 / 0.08 + angle(a, b)^2 / norm(q - p)",
        lambda p, a, q, b: (
            (norm(q - p) - 0.5) ** 2 / 0.02
            + angle(q - p, a + b + 1e-12) ** 2 / 0.08
            + angle(a, b) ** 2 / norm(q - p)
        ),
    ),
    "rays": Case(
        f"""root -> root c(p, a) @ 0.7 energy norm(p)^2 / 2 + 2 * angle(p, a)^2 | nothing
        c(p, a) -> dot(p) c(q, b) @ 0.8
            energy {smooth_text(0.5, 1).rpartition("+")[0]} + angle(b, [1, 0])^2 | dot(p)""",
        [
            (None, "c", 0.7, lambda p, a, q, b: norm(q) ** 2 / 2 + 2 * angle(q, b) ** 2, "new"),
            (
                "c",
                "c",
                0.8,
                lambda p, a, q, b: smooth(0.5, np.inf)(p, a, q, b) + angle(b, np.eye(2)[0]) ** 2,
                "new",
            ),
        ],
    ),
}
