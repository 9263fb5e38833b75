"""The bundled priors: their units, the weights that they choose, their regions and their bias.

Everything runs through `model.map`, `model.mean` and `model.fit`, on one thread.
"""

import numpy as np

import gramc
from benchmarks.measure import Figure, Table, timed
from gramc.demos.list_mode import ring_scan
from gramc.demos.phantoms import Ellipse, coarsened, painted
from gramc.demos.tomography import heart_anatomy, heart_scan, labelled_rightly, nrmse
from gramc.model import bundled

IN_MM = {"size": 2.5, "blur_across": 10, "blur_along": 75, "tof_bin": 20}
TOTALS = (20_000, 100_000, 300_000, 1_000_000, 5_000_000)
# Discs of 1, 1.5 and 2.5 cm, at four times the tissue around them.
LESIONS = tuple(
    Ellipse(4, x, y, across / 2, across / 2)
    for x, y, across in ((-2.8, -3.4, 1.0), (4.4, -7.4, 1.5), (0.5, 8.2, 2.5))
)
UPTAKES = """
input masks[part, y, x]
measure uptakes[part] = sum(y, x: masks[part, y, x] * activity[y, x]) / sum(y, x: masks[part, y, x])
"""
FIELD_AND_NOISE = """
param sd = 3 fit
param stiff = 1 fit positive
field f[y, x] in real
observe g[y, x] ~ Normal(f[y, x], sd)
energy stiff * ((f[y, x+1] - f[y, x])^2 + (f[y+1, x] - f[y, x])^2 + f[y, x]^2 / 20) / 2
"""
HIDDEN_RATE = """
param stiff = 1 fit positive
param rate = 1 fit
field f[t] in real
observe n[t] ~ Poisson(rate * exp(f[t]))
energy stiff * (f[t+1] - 0.9 * f[t])^2 / 2 + f[0]^2
"""


def lowest(model, data):
    return model.map(data, seed=0, threads=1)


def unit_rows(names):
    for name in names:
        model, data = gramc.load(name), {"M": heart_scan(3e5, 1).counts}
        if name == "pet_anatomy":
            data["anatomy"] = heart_anatomy(1)["anatomy"]
        plain, row = lowest(model, data)["activity"], {"Model": name}
        for heading, other, factor in (
            ("Efficiency × 1,000", {"efficiency": 1e3}, 1e3),
            ("Efficiency / 1,000", {"efficiency": 1e-3}, 1e-3),
            ("Lengths in mm", IN_MM, 10),
        ):
            change = nrmse(factor * lowest(model, data | other)["activity"], plain)
            row[heading] = Figure(change, ".2%", most=0.01)
        yield row


def choice_row(title, name, data, truth):
    """The best weight is found by steps of √2 from the chosen one, against the truth."""
    model = gramc.load(name)
    param = "roughness" if name in ("pet_good", "pet_marr", "pet_edges") else "weight"
    lowest(model, data)  # compiles
    choosing, result = timed(lambda: lowest(model, data))
    chosen = result.params[param]
    once, result = timed(lambda: lowest(model, data | {param: chosen}))
    errors = {0: nrmse(result["activity"], truth)}
    for way in (1, -1):
        step = 0
        while errors[step] == min(errors.values()):
            step += way
            image = lowest(model, data | {param: chosen * 2 ** (step / 2)})["activity"]
            errors[step] = nrmse(image, truth)
    best = min(errors, key=errors.get)
    return {
        "Model": name,
        "Scan": title,
        "Chosen": chosen,
        "Best": chosen * 2 ** (best / 2),
        "NRMSE": errors[0],
        "Over the best's": Figure(errors[0] / errors[best] - 1, "+.1%", most=0.05),
        "Seconds": choosing,
        "Solves": Figure(choosing / once, ".1f", most=5),
    }


def choice_rows(name, totals):
    for total in totals:
        scan = heart_scan(total, 1)
        data = {"M": scan.counts}
        if name == "pet_anatomy":
            data["anatomy"] = heart_anatomy(1)["anatomy"]
        yield choice_row(f"{total:,} counts", name, data, scan.truth)


def event_rows(totals):
    for total in totals:
        scan = ring_scan(total, 1, (22, 32, 40), 300_000)
        yield choice_row(f"{total:,} events", "pet_list", scan.data, scan.truth)


def region_rows(seeds):
    for seed in seeds:
        scan = heart_scan(3e5, seed)
        names = ("pet", "pet_edges", "pet_regions")
        results = [lowest(gramc.load(name), {"M": scan.counts}) for name in names]
        errors = [nrmse(result["activity"], scan.truth) for result in results]
        yield {
            "Seed": seed,
            **dict(zip(names, errors, strict=True)),
            "Over pet_edges": Figure(errors[2] / errors[1], ".2f", most=1),
            "Labelled rightly": Figure(labelled_rightly(results[2], scan.truth), ".1%", least=0.9),
        }


def fit_rows():
    for title, text, sizes, truth, seen in (
        ("64×64, Gaussian", FIELD_AND_NOISE, {"y": 64, "x": 64}, {"sd": 0.5, "stiff": 2}, "g"),
        ("2,000 counts", HIDDEN_RATE, {"t": 2000}, {"stiff": 10, "rate": 5}, "n"),
    ):
        model = gramc.compile(text)
        data = [{seen: model.simulate(sizes | truth, seed=0)[seen]}]
        model.fit(data, threads=1)  # compiles
        seconds, fit = timed(lambda m=model, d=data: m.fit(d, threads=1))
        away = max(abs(fit.params[n] - truth[n]) / fit.standard_errors[n] for n in truth)
        yield {
            "Data": title,
            "Method": fit.method,
            "Standard errors from the truth": Figure(away, ".1f", most=3),
            "Seconds": seconds,
        }


UNITS = "The change of the image under other units, on the heart at 300,000 counts."
CHOICES = "The chosen weight beside the best, and the choice's whole cost in solves."


def priors(_):
    yield Table(UNITS, unit_rows(["pet"]))
    yield Table(CHOICES, choice_rows("pet", TOTALS))
    yield Table("NRMSE and labels on the heart at 300,000 counts.", region_rows((1, 2, 3)))
    yield Table("Params fitted beside an unknown real field.", fit_rows())


def other_priors(_):
    names = ("pet_good", "pet_rdp", "pet_anatomy", "pet_edges", "pet_marr", "pet_regions")
    yield Table(UNITS, unit_rows(names))
    yield Table(CHOICES, (row for name in names[:4] for row in choice_rows(name, TOTALS[::2])))
    yield Table(CHOICES, event_rows(TOTALS[:4:3]))


def lesions(_):
    model = gramc.compile(bundled()["pet"].read_text("utf-8") + UPTAKES)
    masks = np.array([coarsened(painted([each], 512), 4) / each.value for each in LESIONS])
    headings = [f"{2 * each.half_width:g} cm" for each in LESIONS]

    def shares(total, seed):
        scan = heart_scan(total, seed, lesions=LESIONS)
        true = (masks * scan.truth).sum(axis=(1, 2)) / masks.sum(axis=(1, 2))
        return {"M": scan.counts, "masks": masks}, true

    def bias_rows():
        for total in TOTALS[1:4]:
            scans = (shares(total, seed) for seed in range(1, 6))
            found = np.array([lowest(model, d).measures["uptakes"].value / t for d, t in scans]) - 1
            cells = (f"{each.mean():+.0%} ± {each.std(ddof=1):.0%}" for each in found.T)
            yield {"Counts": total, **dict(zip(headings, cells, strict=True))}

    def interval_rows():
        data, true = shares(300_000, 1)
        seconds, result = timed(lambda: model.mean(data, seed=0, threads=1))
        ends = np.quantile(result.measures["uptakes"].trace / true - 1, [0.025, 0.975], axis=(0, 1))
        cells = (f"{low:+.0%} to {high:+.0%}" for low, high in ends.T)
        yield {"Counts": 300_000, **dict(zip(headings, cells, strict=True)), "Seconds": seconds}

    yield Table(
        "A lesion's uptake under `map` against the truth: five seeds' mean and sd.", bias_rows()
    )
    yield Table("Its 95% interval under `mean`, against the truth.", interval_rows())
