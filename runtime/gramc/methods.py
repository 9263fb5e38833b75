"""Chooses the method for a task, and runs it."""

from gramc import lines
from gramc.problem import Problem
from gramc.solving import Answer, Options


def solve(task: str, problem: Problem, options: Options) -> Answer:
    return {"sample": lines.sample, "map": lines.lowest, "mean": lines.mean}[task](problem, options)
