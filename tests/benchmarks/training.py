"""Fitting every weight of a model, beside the trainers that are made for it. One thread each."""

import csv
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

import gramc
from benchmarks.measure import Figure, Table, race, timed

MOST_ITERATIONS = 150  # of python-crfsuite on the large set, which take about two minutes
C2 = 0.1  # python-crfsuite's penalty on each squared weight


def baum_welch_rows(path):
    from hmmlearn.hmm import CategoricalHMM

    word = "".join(path.read_text().splitlines()[1:])
    y = np.array(["ACGT".index(base) for base in word])
    for states in (2, 4):
        emission = np.random.default_rng(0).dirichlet([20] * 4, states)
        transition = 0.99 * np.eye(states) + 0.01 / states
        model = gramc.compile(f"""
            param initial = ones({states}) / {states} fit stochastic
            param transition = {transition.tolist()} fit stochastic
            param emission = {emission.tolist()} fit
            field x[t] in {{1..{states}}}
            energy -log(initial[x[0]]) - log(transition[x[t], x[t+1]])
            observe y[t] ~ Categorical(emission[x[t]])
        """)

        def peer(initial, transition, emission):
            own = CategoricalHMM(
                len(initial), n_iter=1000, init_params="", implementation="scaling"
            )
            own.startprob_, own.transmat_, own.emissionprob_ = initial, transition, emission
            return own

        ours = partial(model.fit, [{"y": y}], threads=1, tolerance=0.01)  # which is hmmlearn's
        found = peer(*(ours().params[name] for name in ("initial", "transition", "emission")))
        start = np.full(states, 1 / states), transition, emission
        seconds, theirs = timed(partial(peer(*start).fit, y[:, None]))
        (own,) = race([ours], 3, enough=3)
        yield {
            "States": states,
            "hmmlearn, s": seconds,
            "Its steps": theirs.monitor_.iter,
            "gramc, s": own,
            "Times as fast": Figure(seconds / own, least=5),
            "Log likelihood, against hmmlearn's": Figure(
                found.score(y[:, None]), ",.2f", least=theirs.score(y[:, None]) - theirs.tol
            ),
        }


def baum_welch(asked):
    yield Table(
        "Baum-Welch on the chloroplast, from one start until each settles. hmmlearn scores both.",
        baum_welch_rows(asked.data / "sequences" / "chloroplast.fasta"),
    )


def treebank(folder):
    """Sentences to learn from, and sentences to test on."""
    tables = []
    for name in ("tags_train.tsv", "tags_test.tsv"):
        with (folder / name).open() as stream:
            tables.append(list(csv.reader(stream, delimiter="\t"))[1:])
    rows = np.array(tables[0] + tables[1])
    sentence, values = rows[:, 0].astype(int), rows[:, 1:4].astype(int)
    word = values + np.append(0, (values.max(axis=0) + 1).cumsum()[:-1])
    tag = np.unique(rows[:, 4], return_inverse=True)[1]
    cuts = np.flatnonzero(np.diff(sentence)) + 1
    sets = [
        {"word": w, "x": x} for w, x in zip(np.split(word, cuts), np.split(tag, cuts), strict=True)
    ]
    learnt = np.searchsorted(cuts, len(tables[0]), "right")
    return sets[:learnt], sets[learnt:]


def drawn_text(tokens=200_000, features=340_000, tags=22, vocabulary=30_000):
    """Tags are a Markov chain, and words follow Zipf's law. Each token has the words, endings and
    shapes within two places of it, and four pairs of words, all hashed. A tenth more are tests."""
    rng, count = np.random.default_rng(0), tokens + tokens // 10
    steps, tag = rng.dirichlet([0.3] * tags, tags).cumsum(axis=1), np.zeros(count, int)
    for t, chance in enumerate(rng.random(count)):
        tag[t] = min(steps[tag[t - 1]].searchsorted(chance), tags - 1)
    ending = rng.integers(400, size=vocabulary)
    leanings = rng.dirichlet([0.05] * tags, 400)[ending] * rng.gamma(0.5, size=(vocabulary, tags))
    chances = leanings / leanings.sum(axis=1, keepdims=True) / np.arange(3, vocabulary + 3)[:, None]
    word = np.zeros(count, int)
    for own, each in enumerate(chances.T):
        word[tag == own] = rng.choice(vocabulary, np.sum(tag == own), p=each / each.sum())
    kinds = word, ending[word], ending[word] % 12
    columns = [np.roll(each, shift) for each in kinds for shift in range(-2, 3)]
    columns += [columns[n] * vocabulary + columns[n + 1] for n in range(4)]
    keys = np.column_stack(columns) * len(columns) + np.arange(len(columns))
    distinct, numbers = np.unique(keys, return_inverse=True)
    hashed = (rng.permutation(len(distinct)) % features)[numbers].reshape(keys.shape)
    cuts = np.cumsum(rng.integers(3, 44, count))
    cuts = cuts[cuts < count]
    sets = [
        {"word": w, "x": x}
        for w, x in zip(np.split(hashed, cuts), np.split(tag, cuts), strict=True)
    ]
    learnt = np.searchsorted(cuts, tokens, "right")
    return sets[:learnt], sets[learnt:]


def crfsuite_tags(train, test, **limits):
    """The seconds of training alone, with its data already loaded; and the tags that it finds."""
    import pycrfsuite

    trainer, tagger = (
        pycrfsuite.Trainer(params={"c2": C2, **limits}, verbose=False),
        pycrfsuite.Tagger(),
    )
    for each in train:
        trainer.append(each["word"].astype(str).tolist(), each["x"].astype(str).tolist())
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = timed(partial(trainer.train, f"{folder}/weights"))
        with tagger.open(f"{folder}/weights"):
            found = [tagger.tag(each["word"].astype(str).tolist()) for each in test]
    return seconds, np.concatenate(found).astype(int)


def gramc_tags(train, test):
    """The seconds include the binding of the data."""
    model, every = gramc.load("tagger"), [*train, *test]
    sizes = {"features": "word", "tags": "x"}
    sizes = {size: 1 + max(int(each[name].max()) for each in every) for size, name in sizes.items()}
    model.fit([each | sizes for each in train[:1500]], tolerance=1e9)  # which loads the kernels
    sets = [each | sizes for each in train]
    seconds, fit = timed(partial(model.fit, sets, threads=1))
    found = model.map([{"word": each["word"]} | fit.params for each in test])
    return seconds, np.concatenate([each["x"] for each in found])


def tagger_row(name, train, test, **limits):
    truth = np.concatenate([each["x"] for each in test])
    (own, ours), (seconds, theirs) = gramc_tags(train, test), crfsuite_tags(train, test, **limits)
    # Two taggers of one accuracy differ by about this, on the tokens where they disagree.
    error = np.sqrt(np.sum((ours == truth) != (theirs == truth))) / len(truth)
    return {
        "Data": name,
        "python-crfsuite, s": seconds,
        "Its accuracy": Figure(np.mean(theirs == truth), ".4f"),
        "gramc, s": own,
        "Accuracy": Figure(np.mean(ours == truth), ".4f", least=np.mean(theirs == truth) - error),
        "Times as fast": Figure(seconds / own, least=4),
    }


TAGGING = (
    f"`tagger` fitted by default, beside python-crfsuite's L-BFGS with c2 = {C2}. Accuracy is on "
    "other sentences, and its target is the peer's less one standard error of their difference."
)


def treebank_tagger(asked):
    yield Table(TAGGING, [tagger_row("English Web Treebank", *treebank(asked.data / "sequences"))])


def large_tagger(asked):
    row = tagger_row("200,000 drawn tokens", *drawn_text(), max_iterations=MOST_ITERATIONS)
    yield Table(TAGGING, [row])
    yield (
        f"python-crfsuite is stopped after {MOST_ITERATIONS} iterations, if it has not converged, "
        "so the ratio is a lower bound wherever gramc is the more accurate."
    )


def with_features(image, truth):
    """20 raw features, each a blur or a slope of one."""
    features = [
        ndimage.gaussian_filter(image, (width, 2 * width), order=(order, 0))
        for width in (0.7, 1.2, 2, 3.5, 6)
        for order in range(4)
    ]
    return {"feature": np.stack(features, axis=-1), "C": truth}


def layers_above(depths, rows=230):
    return (np.arange(rows)[:, None, None] >= depths).sum(axis=1)


def waves(rng, count, width, columns=250):
    return ndimage.gaussian_filter1d(rng.normal(size=(count, columns)), width, mode="wrap")


def drawn_scan(seed):
    """Wavy layers under speckle."""
    rng = np.random.default_rng(seed)
    usual = np.array([45, 9, 22, 11, 8, 26, 7, 9, 12])[:, None]
    truth = layers_above(np.cumsum(usual * np.exp(1.6 * waves(rng, 9, 25)), axis=0))
    brightness = np.array([25, 150, 95, 60, 90, 45, 160, 110, 180, 55])[truth]
    image = brightness * rng.gamma(2, 1 / 2, truth.shape) + rng.normal(20, 12, truth.shape)
    return with_features(image, truth)


def harsh_scan(seed):
    """Each scan has a tilt, a pit, a gain and thicknesses of its own. Vessels cast shadows, the
    image is compressed by a root, and the labelled borders are about a pixel off."""
    rng, across = np.random.default_rng(seed), np.linspace(-1, 1, 250)
    usual = np.array([55, 9, 19, 9, 8, 24, 7, 7, 9]) * np.exp(rng.normal(0, 0.13, 9))
    thickness = usual[:, None] * np.exp(1.2 * waves(rng, 9, 18))
    pit = rng.uniform(0.2, 0.8) * np.exp(-(((across - rng.uniform(-0.4, 0.4)) / 0.2) ** 2))
    thickness[0] += rng.normal(0, 10) * across + (pit * thickness[1:5]).sum(axis=0)
    thickness[1:5] *= 1 - pit
    depths = np.cumsum(thickness.clip(2.5, [[np.inf]] + [[40]] * 8), axis=0)
    shown = layers_above(depths)
    levels = np.array([12, 170, 105, 65, 100, 50, 150, 105, 190, 85])
    brightness = (levels * np.exp(rng.normal(0, 0.08, 10) + rng.normal(0, 0.15)))[shown]
    below = np.maximum(np.arange(230)[:, None] - depths[-1], 0)
    texture = ndimage.gaussian_filter(rng.normal(size=shown.shape), 3)
    brightness *= np.exp(-below / 35 + texture * np.where(below > 0, 4, 1.2))
    for column in rng.integers(250, size=5):
        brightness *= 1 - 0.6 * (shown > 1) * np.exp(-(((np.arange(250) - column) / 3) ** 2))
    speckle = ndimage.gaussian_filter(rng.gamma(1, size=shown.shape), 0.6)
    image = 18 * np.sqrt(ndimage.gaussian_filter1d(brightness, 1, axis=0) * speckle + 10)
    marked = np.round(depths + 5 * waves(rng, 9, 10))
    marked = np.maximum.accumulate(marked - np.arange(9)[:, None]) + np.arange(9)[:, None]
    return with_features(image, layers_above(marked))


def mean_dice(found, truths):
    """Over images, and over the layers between the first and the last."""
    pairs = [(f == n, t == n) for f, t in zip(found, truths, strict=True) for n in range(1, 9)]
    return np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])


def two_stage_labels(model, train, test):
    """Logistic regression on standardised features, under smoothed histograms of thickness."""
    from sklearn.linear_model import LogisticRegression

    X = np.concatenate([each["feature"].reshape(-1, 20) for each in train])
    C, centre, spread = np.concatenate([each["C"].ravel() for each in train]), X.mean(0), X.std(0)
    fitted = LogisticRegression(max_iter=300).fit((X[::4] - centre) / spread, C[::4])
    W = fitted.coef_ / spread
    params = {"W": W, "bias": fitted.intercept_ - W @ centre}
    for layer in range(1, 9):
        lengths = np.concatenate([(each["C"] == layer).sum(axis=0) for each in train])
        counts = ndimage.gaussian_filter1d(np.bincount(lengths, minlength=45)[:45] * 1.0, 2) + 0.01
        params[f"w{layer}"] = counts / counts.sum()
    return [model.map({"feature": each["feature"]} | params)["C"] for each in test]


def ten_layer_row(name, drawn):
    model = gramc.load(Path(__file__).with_name("ten_layers.gram"))
    train, test = list(map(drawn, range(2))), list(map(drawn, range(2, 8)))
    truths = [each["C"] for each in test]
    theirs = mean_dice(two_stage_labels(model, train, test), truths)
    model.fit([{n: each[:, :16] for n, each in train[0].items()}], seconds=0.1)  # loads the kernels
    seconds, fit = timed(partial(model.fit, train, threads=1))
    ours = [model.map({"feature": each["feature"]} | fit.params)["C"] for each in test]
    return {
        "Scans": name,
        "Seconds": Figure(seconds, most=30),
        "Steps": fit.diagnostics["steps"],
        "Settled": Figure(int(fit.diagnostics["settled"]), least=1),
        "Dice, against logistic regression with smoothed histograms": Figure(
            mean_dice(ours, truths), ".4f", least=theirs
        ),
    }


def ten_layers(asked):
    yield Table(
        "Ten layers, fitted by default to two drawn scans of 230×250, and tested on six more.",
        [ten_layer_row("Wavy", drawn_scan), ten_layer_row("Harsh", harsh_scan)],
    )
