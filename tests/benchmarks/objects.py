"""`nuclei_objects` on labelled nuclei: beside Otsu with a watershed, and a random forest's time."""

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features, peak_local_max
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed
from sklearn.ensemble import RandomForestClassifier

import gramc
from benchmarks.measure import Figure, Table, race
from benchmarks.segmentation import read
from gramc.cli.truth import dice, matching, numbered
from gramc.learn.outlined import cores_of

FOLDS = 4
TARGETS = {"Fluorescence": 0.88, "Stained": 0.70}
TREES, FOREST_PIXELS = 40, 1000  # from each image


def labelled(folder):
    """The images of each kind, with their labels."""
    kinds = {kind: [] for kind in TARGETS}
    for path in sorted(folder.glob("*_labels.png")):
        image = np.asarray(Image.open(path.with_name(path.name.replace("_labels", ""))), float)
        kind = "Stained" if image.ndim == 3 else "Fluorescence"
        kinds[kind].append({"N": image, "objects": np.asarray(Image.open(path))})
    return kinds


def grey(image):
    return -image.mean(axis=-1) if image.ndim == 3 else image


def otsu_watershed(image):
    soft = ndimage.gaussian_filter(grey(image), 1)
    mask = ndimage.binary_fill_holes(soft > threshold_otsu(soft))
    depths, (regions, _) = ndimage.distance_transform_edt(mask), ndimage.label(mask)
    radius = np.sqrt(np.median(np.bincount(regions.ravel())[1:]) / np.pi)
    depths = ndimage.gaussian_filter(depths, 1)
    peaks = peak_local_max(
        depths, max(3, round(0.7 * radius)), exclude_border=False, labels=regions
    )
    seeds = np.zeros(mask.shape, int)
    seeds[*peaks.T] = np.arange(len(peaks)) + 1
    return watershed(-depths, seeds, mask=mask)


def f1(found, true):
    return matching(numbered(found), numbered(true))["f1"]


def ramped(image, objects):
    height = abs(grey(image)[objects > 0].mean() - grey(image)[objects == 0].mean())
    return (image.swapaxes(1, -1) + np.linspace(0, height, image.shape[1])).swapaxes(1, -1)


def accuracy_rows(bundled, kinds):
    # The stored weights have seen every image, so no fold may start from them.
    model = gramc.compile(bundled.source.text.replace("params=nuclei_objects, ", ""))
    assert not model.source.stored
    everything = [each for images in kinds.values() for each in images]
    scores = np.zeros((len(everything), 4))
    for fold in range(FOLDS):
        params = model.fit([e for n, e in enumerate(everything) if n % FOLDS != fold]).params
        for n in range(fold, len(everything), FOLDS):
            image, true = everything[n]["N"], everything[n]["objects"]
            plain, lit = (
                model.map({"N": each} | params)["objects"] for each in (image, ramped(image, true))
            )
            f1s = f1(otsu_watershed(image), true), f1(plain, true)
            scores[n] = *f1s, dice(plain > 0, true > 0), dice(lit > 0, true > 0)
    for kind, images in kinds.items():
        (theirs, ours, even, lit), scores = scores[: len(images)].mean(0), scores[len(images) :]
        yield {
            "Images": f"{kind}, {len(images)}",
            "F1, Otsu and watershed": theirs,
            "F1": Figure(ours, ".3f", least=TARGETS[kind]),
            "Dice": even,
            "Dice under a ramp": Figure(lit, ".3f", least=0.87),
        }


def forest_features(image):
    return multiscale_basic_features(image / image.max(), workers=1).reshape(image.size, -1)


def speed_rows(model, kinds, folder):
    random, examples, classes = np.random.default_rng(0), [], []
    for each in kinds["Fluorescence"][::3]:
        picked, true = random.choice(each["N"].size, FOREST_PIXELS), each["objects"]
        examples.append(forest_features(each["N"])[picked])
        classes.append(((true > 0) * (1 + cores_of(true))).flat[picked])
    forest = RandomForestClassifier(TREES, max_depth=12, random_state=0)
    forest.fit(np.concatenate(examples), np.concatenate(classes))
    crowd = read(folder / "stardist.tif").astype(float)
    for image in (read(folder / "00071198.png").astype(float), crowd, np.tile(crowd, (2, 2))):
        theirs, ours = race(
            [
                lambda image=image: forest.predict(forest_features(image)),
                lambda image=image: model.map({"N": image}, threads=1),
            ],
            3,
        )
        yield {
            "Pixels": " by ".join(map(str, image.shape)),
            "Forest": theirs,
            "gramc": ours,
            "Times as fast": Figure(theirs / ours, ".1f", least=2),
        }


def objects(asked):
    model, kinds = gramc.load("nuclei_objects"), labelled(asked.data / "nuclei/labelled")
    yield Table(
        f"Seconds on one thread, beside `multiscale_basic_features` and a forest of {TREES} trees.",
        speed_rows(model, kinds, asked.data / "nuclei"),
    )
    yield Table(
        f"`nuclei_objects`, by {FOLDS}-fold cross-validation: means over the images. Objects match "
        "at an overlap of a half. The ramp of light is as bright as the nuclei.",
        accuracy_rows(model, kinds),
    )
