"""Grammars give the words that Python's `re` and plain counting say they should."""

import operator
import pickle
import random
import re
import subprocess
import sys

import numpy as np
import pytest

from gramc_compiler.automata import minimise
from regular.languages import (
    BASES,
    EVEN_SHIFT,
    HDLC,
    HDLC_SPELLINGS,
    all_words,
    grammar,
    running_sum,
    words_of,
)
from regular.random_grammars import LETTERS, LONGEST, forbidden_list, forbidding, pattern


def assert_canonical(language):
    """No two states have the same future, and they are numbered as a breadth-first search goes."""
    rows = language.dfa.table.tolist()
    order = [0] if rows else []
    for state in order:
        order += [to for to in dict.fromkeys(rows[state]) if to >= 0 and to not in order]
    assert order == list(range(len(rows)))
    whole = language.dfa.with_sink()
    apart = whole.accepting[:, None] != whole.accepting
    for _ in range(whole.states):
        apart |= apart[whole.table[:, None], whole.table].any(axis=2)
    assert apart.sum() == whole.states * (whole.states - 1)


@pytest.mark.parametrize("seed", range(150))
def test_random_rules_and_forbids_agree_with_re(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(minimise, "NUMPY_ROUNDS", 0)
    rng = random.Random(seed)
    rule = pattern(rng, 3) if seed % 3 else None
    patterns = [pattern(rng, 2) for _ in range(rng.randint(0, 1))]
    plain = forbidden_list(rng) if rng.random() < 0.5 else []
    lines = [f"S -> {rule.text}"] if rule else []
    lines += [f"forbid {each.text}" for each in patterns] + [forbidding(plain)] * bool(plain)
    language = grammar("\n".join(lines), LETTERS)

    banned = [each.regex for each in patterns] + plain
    expected = [
        word
        for word in all_words(LETTERS, LONGEST)
        if (not rule or rule.matches(word)) and not any(re.search(ban, word) for ban in banned)
    ]
    assert words_of(language, LONGEST) == expected
    for length in range(LONGEST + 1):
        assert language.count(length) == sum(len(word) == length for word in expected)
    assert words_of(language.complement, 4) == [
        word for word in all_words(LETTERS, 4) if word not in expected
    ]
    assert_canonical(language)
    assert_canonical(language.complement)


@pytest.mark.parametrize("seed", range(40))
def test_random_productions_agree_with_rewriting(seed):
    rng = random.Random(seed)
    is_source = seed % 2
    rules = [
        [("".join(rng.choices("ab", k=rng.randint(0, 2))), rng.randrange(4)) for _ in range(2)]
        for _ in range(4)
    ]
    endings = [rng.choice(["a", "b", "ab"]) for _ in rules]
    lines = [
        f"R{number} -> "
        + " | ".join(f"{' '.join(word)} R{to}" for word, to in rule)
        + ("" if is_source else f' | "{endings[number]}"')
        for number, rule in enumerate(rules)
    ]
    forms = [("", 0)]
    for word, number in forms:
        after = [(word + more, to) for more, to in rules[number] if len(word) < 6]
        forms += [form for form in dict.fromkeys(after) if form not in forms]
    if is_source:
        expected = {word[:cut] for word, _ in forms for cut in range(7)}
    else:
        expected = {word + endings[at] for word, at in forms if len(word + endings[at]) <= 6}
    assert set(words_of(grammar("\n".join(lines), "ab"), 6)) == expected


@pytest.mark.parametrize(
    ("sign", "compare"),
    [
        ("==", operator.eq),
        ("!=", operator.ne),
        ("<", operator.lt),
        ("<=", operator.le),
        (">", operator.gt),
        (">=", operator.ge),
    ],
)
@pytest.mark.parametrize(("counted", "letters"), [("a", "ab"), ("b", "ab"), ("a | b", "ab")])
def test_count_windows(sign, compare, counted, letters):
    for width, bound in [(1, 0), (1, 1), (3, 0), (3, 2), (4, 1), (4, 1.5), (5, 4), (4, 4), (2, 7)]:
        language = grammar(f"forbid count({counted}, {width}) {sign} {bound}", letters)
        assert words_of(language, 7) == [
            word
            for word in all_words(letters, 7)
            if not any(
                compare(sum(letter in counted for letter in word[at : at + width]), bound)
                for at in range(len(word) - width + 1)
            )
        ]
        assert_canonical(language)


def test_two_windows_on_a_larger_alphabet():
    language = grammar("forbid count(G | C, 4) > 2, count(G | C, 4) < 2", BASES)
    assert language.count(3) == 4**3
    assert language.count(9) == 6 * 2**9  # the first window's layout then repeats for ever


def test_a_wide_window_needs_few_states_if_its_bound_is_near_an_end():
    language = grammar("forbid count(1, 300) < 1")
    assert language.automaton.states == 300
    assert language.count(301) == 2**301 - 3


@pytest.mark.parametrize("text", HDLC_SPELLINGS)
def test_the_automaton_depends_on_the_language_alone(text):
    assert np.array_equal(grammar(text).dfa.table, grammar(HDLC).dfa.table)


def test_two_words_stay_two_words():
    assert words_of(grammar('S -> "ab" | "abcb"', "abc"), 7) == ["ab", "abcb"]


def test_run_length_one_to_three():
    assert grammar('forbid "11", "0000"').count(14) == 318


def test_an_ambiguous_grammar_counts_each_word_once():
    assert grammar("S -> (0 | 0 0 | 1 | nothing)* .*").count(40) == 2**40


def test_a_source_may_stop_anywhere():
    expected = [word for word in all_words("01", 6) if re.fullmatch("(1|00)*0?", word)]
    assert words_of(grammar(EVEN_SHIFT), 6) == expected


def test_rules_are_used_anywhere_and_recur_last():
    language = grammar("S -> Pair c Pair S?\nPair -> a b | b Pair\nforbid Bad\nBad -> b b b", "abc")
    assert words_of(language, 7) == [
        word
        for word in all_words("abc", 7)
        if re.fullmatch("(b*abcb*ab)+", word) and "bbb" not in word
    ]


def test_counts_may_be_params_and_symbols_may_be_negative():
    language = grammar("S -> -1{least, most} 10", (-1, 0, 10), least=1, most=2)
    assert [language.count(n) for n in range(5)] == [0, 0, 1, 1, 0]
    assert language.automaton.symbol.tolist() == [0, 0, 2, 2]


@pytest.mark.parametrize("text", ["forbid nothing", "S -> 0 0\nforbid 0", "S -> 0 @ 0"])
def test_the_empty_language_has_no_states(text):
    language = grammar(text)
    assert language.automaton.states == 0
    assert [language.count(n) for n in (0, 1, 100)] == [0, 0, 0]
    assert language.complement.count(5) == 32


@pytest.mark.slow
def test_the_most_repeats():
    language = grammar("forbid 0{100000}")
    assert language.automaton.states == 100_000
    assert language.capacity == pytest.approx(1, abs=1e-10)
    assert language.forbidden == [(0,) * 100_000]


def test_optional_repeats_do_not_cost_their_square():
    language = grammar("S -> (0?){10000}")
    assert (language.count(10_000), language.count(10_001)) == (1, 0)


def test_more_rules_and_words_than_python_can_recurse_on():
    assert grammar(running_sum(1200)).automaton.states == 1200
    rng = random.Random(0)
    words = {"".join(rng.choices(BASES, k=10)) for _ in range(1200)}
    listed = "S -> " + " | ".join(f'"{word}"' for word in sorted(words))
    assert grammar(listed, BASES).count(10) == len(words)
    assert grammar(forbidding(sorted(words)), BASES).count(10) == 4**10 - len(words)


def test_a_large_alphabet():
    assert grammar("forbid 5 . 7", range(4096)).count(3) == 4096**3 - 4096


def test_long_counts_are_exact():
    shorter, count = 1, 2
    for _ in range(4999):
        shorter, count = count, shorter + count
    assert grammar('forbid "11"').count(5000) == count


def test_a_pickled_grammar_loads_without_heavy_imports():
    script = """if True:
        import pickle, sys
        language = pickle.load(sys.stdin.buffer)
        print(f"{language.capacity:.6f}", {"sympy", "lark", "scipy", "numba"} & set(sys.modules))
    """
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(grammar(HDLC)), capture_output=True
    )
    assert done.stdout.decode().strip() == "0.879146 set()"
