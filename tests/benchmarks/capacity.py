"""Capacities of solved models against closed forms, and of random rules against themselves."""

import math

import numpy as np

import gramc
from benchmarks.measure import WALL, Figure, Table, least, timed
from capacity.strips import SQUARES, random_costs

BIT, CATALAN = math.log(2), 0.915965594177219
SOLVED = {  # data, the capacity, and the error that is aimed at
    "hard_squares": ({}, 0.5878911617753406, 1e-9),
    "ising": ({"beta": math.log(1 + math.sqrt(2)) / 2}, 0.5 + 2 * CATALAN / math.pi / BIT, 1e-5),
    "dominoes": ({}, CATALAN / math.pi / BIT, 1e-5),
    "ice": ({}, 1.5 * math.log2(4 / 3), 1e-5),
}


def solved(name):
    model, (data, truth, aim) = gramc.load(name), SOLVED[name]
    found = model.capacity(data)
    return {
        "Model": name,
        "True error": Figure(abs(found.value - truth), ".1e", most=found.error),
        "Claimed": Figure(found.error, ".1e", most=aim),
        "Seconds": Figure(least(lambda: model.capacity(data), 3, WALL), most=1),
    }


def random_rules(seeds=range(1000, 1200)):
    model, rows = gramc.compile(SQUARES), []
    for cost in map(random_costs, seeds):
        try:
            seconds, found = timed(lambda cost=cost: model.capacity({"cost": cost}), WALL)
        except gramc.Infeasible:
            continue
        turned = model.capacity({"cost": cost.transpose(1, 3, 0, 2)})
        out = abs(found.value - turned.value) / (found.error + turned.error)
        rows.append((found.error, out, seconds))
    errors, out, seconds = np.array(rows).T
    return {
        "Rules": len(rows),
        "Error under 1e-5": int((errors < 1e-5).sum()),
        "Over 1e-2": int((errors > 1e-2).sum()),
        "Apart by more than the errors": Figure((out > 1).sum(), ".0f", most=0),
        "Farthest, in errors": out.max(),
        "Median seconds": np.median(seconds),
        "Most": seconds.max(),
    }


def capacity(asked):
    yield Table("Capacities, in bits a site:", [solved(name) for name in SOLVED])
    yield Table(
        "Random costs on 2 × 2 squares, each also turned by a right angle:", [random_rules()]
    )
