"""Words and states as text, for messages and listings.

Positions in an alphabet go in, and strings come out.
"""

from collections import Counter
from collections.abc import Sequence

from gramc_compiler.automata.arcs import first_words
from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.ir.program import Symbol

EMPTY_WORD = "ε"
MOST_SYMBOLS_SHOWN = 60
MOST_ITEMS_LISTED = 12
LONGEST_LABEL = 24


def spell(word: Sequence[int], symbols: Sequence[Symbol]) -> str:
    """A word of alphabet positions, with spaces unless every symbol is one character."""
    names = [str(symbols[position]) for position in word]
    if len(names) > MOST_SYMBOLS_SHOWN:
        half = MOST_SYMBOLS_SHOWN // 2
        names[half:-half] = [f"…({len(names) - 2 * half:,} more)…"]
    gap = "" if all(len(str(symbol)) == 1 for symbol in symbols) else " "
    return gap.join(names) or EMPTY_WORD


def listing(items: Sequence[Symbol], between: str = ", ") -> str:
    """The items, or the first few and the last of many."""
    if len(items) > MOST_ITEMS_LISTED:
        items = [*items[: MOST_ITEMS_LISTED - 2], "…", items[-1]]
    return between.join(map(str, items))


def state_labels(automaton: Automaton, symbols: Sequence[Symbol]) -> list[str]:
    """A shortest word that reaches each state; its number too, if that is long or is shared."""
    words = first_words(automaton, LONGEST_LABEL)
    labels = [spell(words[at], symbols) if at in words else "" for at in range(automaton.states)]
    uses = Counter(labels)
    return [text if text and uses[text] == 1 else f"{text}#{at}" for at, text in enumerate(labels)]
