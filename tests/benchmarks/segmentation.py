"""Accuracy on real micrographs, beside the usual simple methods."""

from functools import partial

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from skimage.filters import threshold_otsu

import gramc
from benchmarks.measure import WALL, Figure, Table, timed

PHOTONS = 3  # a nucleus pixel, on average
BLUR = 2


def read(path):
    return (
        tifffile.imread(path)
        if path.suffix == ".tif"
        else np.asarray(Image.open(path).convert("L"))
    )


def dice(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def otsu(image):
    return image > threshold_otsu(image)


def nuclei_rows(folder):
    model, scores = gramc.load("nuclei"), []

    def row(name, plain, clean, blurred, dim, least_clean, least_dim):
        return {
            "Image": name,
            "Otsu": plain,
            "gramc": Figure(clean, ".3f", least=least_clean),
            "Dim: blur and Otsu": blurred,
            "Dim: gramc": Figure(dim, ".3f", least=least_dim),
        }

    for mask in sorted(folder.glob("*_mask.*")):
        image, truth = read(mask.with_name(mask.name.replace("_mask", ""))), read(mask) > 0
        counts = np.random.default_rng(0).poisson(PHOTONS * (image / image[truth].mean()))
        (seconds, clean), (dim_seconds, dim) = (
            timed(partial(model.map, {"N": each}, seed=0), WALL) for each in (image, counts)
        )
        blurred = otsu(ndimage.gaussian_filter(counts.astype(float), BLUR))
        masks = otsu(image), clean["C"] > 0, blurred, dim["C"] > 0
        scores.append([dice(each, truth) for each in masks])
        yield row(mask.stem[:-5], *scores[-1], None, 0.8) | {"Seconds": (seconds + dim_seconds) / 2}
    means = np.mean(scores, axis=0)
    yield row("Mean", *means, means[0], 0.86)


def nuclei(asked):
    yield Table(
        "Dice of `nuclei` with nothing given but the image. A dim one is redrawn as Poisson "
        f"counts, with {PHOTONS} photons a nucleus pixel.",
        nuclei_rows(asked.data / "nuclei"),
    )


def touching(labels):
    return sum(int((np.abs(np.diff(labels.astype(int), axis=axis)) == 2).sum()) for axis in (0, 1))


def axon_rows(folder):
    from sklearn.ensemble import RandomForestClassifier

    masks = sorted(folder.glob("*_mask.png"))
    truths = [np.rint(read(mask) / 127.5).astype(int) for mask in masks]
    images = [read(mask.with_name(mask.name.replace("_mask", ""))) for mask in masks]
    features = [multiscale_basic_features(image / 255, sigma_max=16) for image in images]
    for test, train in ((0, 1), (1, 0)):
        chosen = np.random.default_rng(0).choice(truths[train].size, 20_000, replace=False)
        flat = [each.reshape(-1, each.shape[-1]) for each in features]
        forest = RandomForestClassifier(30, min_samples_leaf=5, random_state=0)
        forest.fit(flat[train][chosen], truths[train].flat[chosen])
        p = forest.predict_proba(flat[test]).reshape(*truths[test].shape, 3)
        seconds, result = timed(partial(gramc.load("axons").map, {"p": p}, seed=0), WALL)
        likeliest, row = p.argmax(axis=-1), {"Image": masks[test].stem[:-5], "Seconds": seconds}
        for label, tissue in ((2, "Axon"), (1, "Myelin")):
            theirs, ours = (
                dice(each == label, truths[test] == label) for each in (likeliest, result["C"])
            )
            row[f"{tissue} Dice, against the forest's"] = Figure(ours, ".4f", least=theirs)
        yield row | {
            "Axon beside background, forest": touching(likeliest),
            "gramc": Figure(touching(result["C"]), most=0),
        }


def axons(asked):
    yield Table(
        "`axons` on the probabilities of a small random forest, trained on the other image.",
        axon_rows(asked.data / "axons"),
    )


def stacked_probabilities(images, truths, test):
    """A forest's probabilities for each image. No forest sees the `test` images, or the image that
    it labels, so that weights are fitted to the errors that it makes on new ones."""
    from sklearn.ensemble import RandomForestClassifier

    scaled = ((image - image.mean()) / image.std() for image in images)
    features = [multiscale_basic_features(each, sigma_max=16) for each in scaled]
    flat, rng = [each.reshape(-1, each.shape[-1]) for each in features], np.random.default_rng(0)
    train, found = [n for n in range(len(images)) if n not in test], {}
    for labelled in (test, *([n] for n in train)):
        chosen = {n: rng.choice(truths[n].size, 3000) for n in train if n not in labelled}
        forest = RandomForestClassifier(20, min_samples_leaf=5, random_state=0).fit(
            np.concatenate([flat[n][at] for n, at in chosen.items()]),
            np.concatenate([truths[n].flat[at] for n, at in chosen.items()]),
        )
        found |= {n: forest.predict_proba(flat[n]).reshape(*truths[n].shape, 3) for n in labelled}
    return found


def axon_dice(labels, truths):
    return np.mean([dice(a == 2, b == 2) for a, b in zip(labels, truths, strict=True)])


def blurred_labels(p, width):
    return [ndimage.gaussian_filter(each, (width, width, 0)).argmax(axis=-1) for each in p]


def fitted_axons(asked):
    masks, model = sorted((asked.data / "axons/crops").glob("*_mask.png")), gramc.load("axons")
    truths = [np.rint(read(mask) / 127.5).astype(int) for mask in masks]
    images = [read(mask.with_name(mask.name.replace("_mask", ""))) for mask in masks]
    new, fitted, middle = [], [], np.s_[136:264, 136:264]
    for test in ([0, 1], [2, 3], [4, 5]):
        p = stacked_probabilities(images, truths, test)
        sets = [{"p": p[n][middle], "C": truths[n][middle]} for n in sorted(p) if n not in test]
        params = model.fit(sets, threads=1).params
        new += [p[n] for n in test]
        fitted += [model.map({"p": p[n]} | params, seed=0)["C"] for n in test]
    blurs = [axon_dice(blurred_labels(new, width), truths) for width in (0, 0.5, 1, 2, 3)]
    plain = axon_dice([model.map({"p": each}, seed=0)["C"] for each in new], truths)
    ours = axon_dice(fitted, truths)
    row = {
        "Forest": blurs[0],
        "Its best blur, tuned on the test": max(blurs),
        "`axons`, not fitted": plain,
        "Fitted": Figure(ours, ".3f", least=max(blurs)),
        "Gain from fitting": Figure(ours - plain, ".3f", least=0.06),
    }
    yield Table(
        "Mean axon Dice on six crops, two at a time. The forest is trained on the other four, and "
        "`axons` is fitted by its errors on their middles, of 128².",
        [row],
    )
