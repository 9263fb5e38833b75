"""Accuracy on real micrographs, beside the usual simple methods. Run it with the data's folder.

Nuclei: the bundled `nuclei` with nothing given but the image. Axons: the bundled `axons` on the
probabilities of a small random forest that was trained on the other image.
"""

import sys
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from skimage.filters import threshold_otsu
from sklearn.ensemble import RandomForestClassifier

import gramc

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


def nuclei(folder):
    model, rows = gramc.load("nuclei"), []
    print("Dice                Otsu   gramc | 3 photons: blur and Otsu   gramc | seconds")
    for mask in sorted(folder.glob("*_mask.*")):
        image, truth = read(mask.with_name(mask.name.replace("_mask", ""))), read(mask) > 0
        counts = np.random.default_rng(0).poisson(PHOTONS * (image / image[truth].mean()))
        began = time.perf_counter()
        clean, dim = (model.map({"N": each}, seed=0)["C"] > 0 for each in (image, counts))
        blurred = otsu(ndimage.gaussian_filter(counts.astype(float), BLUR))
        rows.append([dice(each, truth) for each in (otsu(image), clean, blurred, dim)])
        print(
            f"{mask.stem[:-5]:16}",
            *(f"{n:7.3f}" for n in rows[-1]),
            f"{(time.perf_counter() - began) / 2:7.1f}",
        )
    print(f"{'mean':16}", *(f"{n:7.3f}" for n in np.mean(rows, axis=0)))


def touching(labels):
    return sum(int((np.abs(np.diff(labels.astype(int), axis=axis)) == 2).sum()) for axis in (0, 1))


def axons(folder):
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
        began = time.perf_counter()
        found = gramc.load("axons").map({"p": p}, seed=0)["C"]
        print(f"{masks[test].stem[:-5]}, in {time.perf_counter() - began:.1f} s")
        for name, labels in (("classifier", p.argmax(axis=-1)), ("gramc", found)):
            myelin, axon = (dice(labels == k, truths[test] == k) for k in (1, 2))
            print(
                f"  {name:11} Dice: myelin {myelin:.3f}, axon {axon:.3f}; "
                f"axon beside background: {touching(labels)}"
            )


if __name__ == "__main__":
    nuclei(Path(sys.argv[1]) / "nuclei")
    axons(Path(sys.argv[1]) / "axons")
