"""Many short lines: sentences beside python-crfsuite, and DNA under a long window."""

import csv
import itertools
import tempfile
from pathlib import Path

import numpy as np

import gramc
from benchmarks.measure import Figure, Table, installed, least, missing, race

SENTENCES, LABELS = 2000, 22
TAGGER = """
param W = [[0]]
param T = [[0]]
input word[t, k]
field x[t] in {{1..{labels}}}
energy -sum(k: W[word[t, k], x[t]])
energy -T[x[t], x[t+1]]
"""
WINDOWS = """
alphabet Base = {A, C, G, T}
grammar Even over Base { forbid count(G | C, 50) < 15, count(G | C, 50) > 35 }
field x[t] in Base
x follows Even along t
"""


def read_sentences(path):
    """Each one's features, as names, and its tags."""
    with path.open() as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    for _, words in itertools.groupby(rows, lambda row: row["sentence"]):
        words = list(words)
        features = [
            [f"{kind}={word[kind]}" for kind in ("word", "ending", "shape")] for word in words
        ]
        yield features, [word["tag"] for word in words]


def drawn_sentences(seed, words, features):
    """Of so many words on average, each with features that hint at its tag."""
    random = np.random.default_rng(seed)
    for length in 1 + random.geometric(1 / (words - 1), SENTENCES):
        tags = random.integers(0, 6, length).cumsum() % LABELS
        values = tags[:, None] * 40 + random.integers(0, 100, (length, features))
        yield [[f"{k}={n}" for k, n in enumerate(row)] for row in values], list(map(str, tags))


def trained_tagger(sentences, folder):
    import pycrfsuite

    trainer = pycrfsuite.Trainer(params={"c2": 0.1, "max_iterations": 30}, verbose=False)
    for features, tags in sentences:
        trainer.append(features, tags)
    trainer.train(path := str(Path(folder, "model")))
    tagger = pycrfsuite.Tagger()
    tagger.open(path)
    return tagger


def as_params(tagger):
    """Its weights, and the row of each feature. Row 0 is for those that it has not met."""
    learnt, labels = tagger.info(), {label: n for n, label in enumerate(tagger.labels())}
    rows = {name: n for n, name in enumerate(learnt.attributes, 1)}
    params = {"W": np.zeros((1 + len(rows), len(labels))), "T": np.zeros((len(labels),) * 2)}
    for (feature, label), weight in learnt.state_features.items():
        params["W"][rows[feature], labels[label]] = weight
    for (before, after), weight in learnt.transitions.items():
        params["T"][labels[before], labels[after]] = weight
    return params, rows


def tagging(title, training, sentences, folder):
    import pycrfsuite

    tagger = trained_tagger(training, folder)
    (params, rows), labels = as_params(tagger), tagger.labels()
    model = gramc.compile(TAGGER.format(labels=len(labels)))
    items = [pycrfsuite.ItemSequence(features) for features, _ in sentences]
    numbered = ([[rows.get(name, 0) for name in word] for word in words] for words, _ in sentences)
    data_sets = [{"word": np.array(words), **params} for words in numbered]
    jobs = (
        lambda: model.map(data_sets, threads=1),
        lambda: [tagger.tag(features) for features, _ in sentences],
        lambda: [tagger.tag(each) for each in items],
    )
    found = [labels[n - 1] for result in jobs[0]() for n in result["x"]]
    # crfsuite prints its weights to six places, so a few near ties may fall the other way.
    assert np.mean(np.equal(found, np.concatenate(jobs[1]()))) > 0.999
    ours, theirs, prepared = race(jobs, 10)
    return {
        "Sentences": title,
        "Labels": len(labels),
        "Words": len(found),
        "Features a word": data_sets[0]["word"].shape[1],
        "gramc, ms": ours * 1e3,
        "crfsuite, ms": theirs * 1e3,
        "Times as fast": Figure(theirs / ours, least=2),
        "crfsuite, prepared, ms": prepared * 1e3,
        "Times as fast as that": prepared / ours,
    }


def taggings(data):
    with tempfile.TemporaryDirectory() as folder:
        if data and (data / "sequences").is_dir():
            files = (data / "sequences" / f"tags_{part}.tsv" for part in ("train", "test"))
            training, sentences = (list(read_sentences(file)) for file in files)
            yield tagging("UD English", training, sentences[:SENTENCES], folder)
        for words, features in ((13, 3), (20, 10)):
            training = itertools.islice(drawn_sentences(0, words, features), SENTENCES // 4)
            yield tagging("drawn", training, list(drawn_sentences(1, words, features)), folder)


def long_window():
    model = gramc.compile(WINDOWS)
    seconds = least(lambda: model.sample({"t": 300}, draws=1000, threads=1), 3)
    return {"Words": 1000, "Seconds": Figure(seconds, most=1)}


def sequences(asked):
    yield from missing("pycrfsuite")
    if installed("pycrfsuite"):
        yield Table(
            "2,000 sentences on one thread, the best of ten, with the weights that python-crfsuite "
            "learnt. It gets lists of names, or `ItemSequence`s that were prepared from them.",
            taggings(asked.data),
        )
    yield Table("30 to 70% GC in every 50 of 300 bases, drawn exactly.", [long_window()])
