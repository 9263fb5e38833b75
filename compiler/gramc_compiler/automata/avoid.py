"""Direct constructions for the common kinds of `forbid`: plain words, and `count`s.

The words or the count go in, and a `Dfa` of all that avoids them comes out.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from gramc_compiler.automata.budget import check_size
from gramc_compiler.automata.dfa import NO_ARC, Dfa, explore, no_word
from gramc_compiler.errors import Span

END = -1  # the key that marks where a word ends in the trie
Trie = dict[int, "Trie"]

# How many more symbols the first window needs, and how long ago the latest marked ones came.
History = tuple[int, tuple[int, ...]]


def avoid_words(words: Iterable[Sequence[int]], symbols: int, span: Span) -> Dfa:
    """The words that contain none of these, by the method of Aho and Corasick."""
    root: Trie = {}
    size = 1
    for word in words:
        node = root
        for symbol in word:
            if symbol not in node:
                node[symbol] = {}
                size += 1
            node = node[symbol]
        node[END] = {}
        check_size(size, symbols, span)
    if END in root:
        return no_word(symbols)
    rows: list[list[int]] = []
    queue = [(root, 0)]  # each state's place in the trie, and the state of its longest suffix
    for node, suffix in queue:
        row = rows[suffix].copy() if rows else [0] * symbols
        for symbol in sorted(node):
            if END in node[symbol]:
                row[symbol] = NO_ARC
            elif row[symbol] != NO_ARC:
                queue.append((node[symbol], row[symbol]))
                row[symbol] = len(queue) - 1
        rows.append(row)
    return Dfa(np.array(rows, np.int32), np.ones(len(rows), bool))


def avoid_totals(bad: Sequence[bool], counted: Sequence[bool]) -> Dfa:
    """Words with k symbols that are `counted`, where not `bad[k]`. The last k stands for more."""
    table = np.minimum(np.arange(len(bad))[:, None] + np.array(counted), len(bad) - 1)
    return Dfa(table.astype(np.int32), ~np.array(bad))


def passes_limit(bad: Sequence[bool], most: int) -> bool:
    """Whether `avoid_windows` is sure to need more states than `most`: one for each way to place
    too few marked symbols to settle the verdict."""
    enough, ways = min(_settles_at(tuple(bad)), _settles_at(tuple(bad[::-1]))), 0
    return any((ways := ways + math.comb(len(bad) - 2, k)) > most for k in range(enough))


def avoid_windows(bad: Sequence[bool], symbols: int, span: Span) -> Dfa:
    """Words with no stretch of `len(bad) - 1` symbols that has k zeros, where `bad[k]`.

    The alphabet has one or two symbols.
    """
    width = len(bad) - 1
    # Past some count the verdict stays the same. Remember the symbol for which that comes sooner.
    enough, marked, verdict = min(
        (_settles_at(verdicts), symbol, verdicts)
        for symbol, verdicts in enumerate([tuple(bad), tuple(bad[::-1])])
    )
    doomed = tuple(range(enough))

    def after(lacking: int, ages: tuple[int, ...]) -> History | None:
        if len(ages) >= enough:
            ages = doomed if verdict[enough] else ages[:enough]
            # Once the first window is sure to pass, when it comes no longer matters.
            lacking = lacking if verdict[enough] else 0
        if not lacking and verdict[len(ages)]:
            return None
        return lacking, ages[:-1] if ages and ages[-1] == width - 1 else ages

    def step(history: History) -> list[History | None]:
        lacking, older = max(history[0] - 1, 0), tuple([age + 1 for age in history[1]])
        row = [after(lacking, (0, *older)), after(lacking, older)]
        return (row[::-1] if marked else row)[:symbols]

    start: History = (width, ())
    return explore(start, step, lambda _: True, symbols, span)


def _settles_at(verdicts: tuple[bool, ...]) -> int:
    return max((k for k in range(1, len(verdicts)) if verdicts[k] != verdicts[k - 1]), default=0)
