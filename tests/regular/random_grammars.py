"""Random patterns, each as .gram text, as a Python regular expression and as its derivations."""

import re
from collections import defaultdict
from dataclasses import dataclass

LETTERS = "abc"
LONGEST = 5
REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1), "{2}": (2, 2), "{0}": (0, 0)}
REPEATS |= {"{1,3}": (1, 3), "{0,2}": (0, 2), "{2,}": (2, None)}
RUN_WEIGHTS = {"u": [0, 2, 0.5], "v": [3, 0, 1, 4, 0], "w": [0.25]}


@dataclass
class Pattern:
    text: str
    regex: str
    # For each word of at most LONGEST letters: how many derivations (2 for more), and their weight.
    words: dict[str, tuple[int, float]]

    def matches(self, word):
        return re.fullmatch(self.regex, word) is not None


NOTHING = {"": (1, 1.0)}


def gathered(derivations):
    words = defaultdict(lambda: (0, 0.0))
    for word, (ways, weight) in derivations:
        if len(word) <= LONGEST and weight:
            words[word] = (min(2, words[word][0] + ways), min(1e100, words[word][1] + weight))
    return dict(words)


def joined(first, second):
    return gathered(
        (left + right, (ways * more_ways, weight * more_weight))
        for left, (ways, weight) in first.items()
        for right, (more_ways, more_weight) in second.items()
        if len(left + right) <= LONGEST
    )


def repeated(words, weights):
    found, power = [], NOTHING
    for factor in weights:
        found += [(word, (ways, weight * factor)) for word, (ways, weight) in power.items()]
        power = joined(power, words)
    return gathered(found)


def leaf(rng):
    kind = rng.random()
    if kind < 0.08:
        return Pattern("nothing", "", NOTHING)
    if kind < 0.2:
        return Pattern(".", ".", dict.fromkeys(LETTERS, (1, 1.0)))
    word = "".join(rng.choices(LETTERS, k=rng.choice([1, 1, 2, 3])))
    return Pattern(word if len(word) == 1 else f'"{word}"', word, {word: (1, 1.0)})


def repeat(rng, body):
    mark, (least, most) = rng.choice(list(REPEATS.items()))
    # Two spare copies are enough to show a second derivation where the body may be empty.
    weights = [k >= least for k in range((LONGEST + 2 if most is None else most) + 1)]
    words = repeated(body.words, weights)
    return Pattern(f"({body.text}){mark}", f"(?:{body.regex}){mark}", words)


def weigh(rng, body):
    if rng.random() < 0.6:
        weight = rng.choice([0.5, 2, 3])
        return Pattern(f"({body.text} @ {weight})", body.regex, repeated(body.words, [0, weight]))
    name = rng.choice(list(RUN_WEIGHTS))
    lengths = [k for k, weight in enumerate(RUN_WEIGHTS[name]) if weight]
    regex = "|".join(f"(?:{body.regex}){{{k}}}" for k in lengths)
    words = repeated(body.words, RUN_WEIGHTS[name])
    return Pattern(f"({body.text}){{~{name}}}", f"(?:{regex})", words)


def pattern(rng, depth, weighted=False):
    if depth == 0:
        return leaf(rng)
    first = pattern(rng, depth - 1, weighted)
    kind = rng.choice(["series", "series", "choice", "repeat", *["weight"] * weighted])
    if kind == "repeat":
        return repeat(rng, first)
    if kind == "weight":
        return weigh(rng, first)
    second = pattern(rng, rng.randrange(depth), weighted)
    if kind == "series":
        words = joined(first.words, second.words)
        return Pattern(f"{first.text} {second.text}", first.regex + second.regex, words)
    words = gathered([*first.words.items(), *second.words.items()])
    return Pattern(f"({first.text} | {second.text})", f"(?:{first.regex}|{second.regex})", words)


def forbidden_list(rng, letters=LETTERS):
    return [
        "".join(rng.choices(letters, k=rng.choice([1, 2, 2, 3, 3, 3, 4, 4])))
        for _ in range(rng.randint(1, 5))
    ]


def forbidding(words):
    return "forbid " + ", ".join(f'"{word}"' for word in words)
