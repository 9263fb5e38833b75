"""`nuclei` on real micrographs as cameras might have saved them, and the time of its steps."""

import numpy as np

import gramc
from benchmarks.measure import Figure, Table
from benchmarks.segmentation import dice, read

CERTAIN = 0.99
HOT_SHARE = 1e-3
LARGE = 8000


def labelled(folder):
    for mask in sorted(folder.glob("*_mask.*")):
        image = read(mask.with_name(mask.name.replace("_mask", "")))
        yield mask.stem[:-5], image.astype(float), read(mask) > 0


def camera_rows(folder):
    model = gramc.load("nuclei")

    def mask(image, **given):
        return model.map({"N": image} | given, seed=0)["C"] > 0

    for name, image, truth in labelled(folder):
        random, plain = np.random.default_rng(0), mask(image)
        score = dice(plain, truth)
        moved = sum((mask(each) != plain).sum() for each in (image / 255, 2 * image + 100))
        hot = np.where(random.random(image.shape) < HOT_SHARE, 65535, image)
        noise = random.choice(image[~(truth | plain)], image.shape)
        dark = model.map({"N": 1000 - image}, seed=0)
        exchanged = mask(1000 - image, mu=dark.params["mu"][::-1]) if dark.notes else dark["C"] > 0
        chance = model.mean({"N": image}, seed=0).probabilities["C"][..., 1]
        sureness = np.maximum(chance, 1 - chance)[(chance > 0.5) != truth]
        yield {
            "Image": name,
            "Dice": score,
            "Pixels that units move": Figure(moved, ".0f", most=0),
            "Hot pixels": Figure(dice(mask(hot), truth), ".3f", least=round(score - 0.01, 3)),
            "Inverted": dice(exchanged, truth),
            "Object in noise": Figure(mask(noise).mean(), ".1%", most=0),
            "Wrong and certain": Figure((sureness > CERTAIN).mean(), ".0%", most=0.3),
        }


def large_rows(folder):
    model, (*_, (_, image, _)) = gramc.load("nuclei"), labelled(folder)
    model.map({"N": np.tile(image, (3, 3)).astype(np.uint16)}, threads=1)
    large = np.pad(image.astype(np.uint16), [(0, LARGE - n) for n in image.shape], "symmetric")
    timings = model.map({"N": large}, threads=1).timings
    yield {"Solve": timings["solve"], "Fit": Figure(timings["fit"], ".1f", most=timings["solve"])}


def cameras(asked):
    yield Table(
        "`nuclei`: Dice, also with hot pixels, and inverted with the `mu` of its note. The units "
        "are N/255 and 2N + 100. The noise is the ground's pixels, shuffled. The last column is "
        f"the share of the wrong pixels to which `mean` gives over {CERTAIN}.",
        camera_rows(asked.data / "nuclei"),
    )


def large_field(asked):
    yield Table(
        f"Seconds for `nuclei` at {LARGE}², on one thread.", large_rows(asked.data / "nuclei")
    )
