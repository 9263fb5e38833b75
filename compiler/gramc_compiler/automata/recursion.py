"""Checks that a grammar is regular: recursion comes last, and rules finish unless none need.

The rules' terms go in, and an error comes out for one that does not.
"""

from collections import defaultdict
from collections.abc import Sequence

from gramc_compiler.automata import graph
from gramc_compiler.automata.spelling import listing
from gramc_compiler.automata.terms import Either, Lengths, Loop, Term, Use, walk
from gramc_compiler.errors import SourceError
from gramc_compiler.syntax import tree


def check_tail_recursion(rules: Sequence[tree.Rule], bodies: Sequence[Term]) -> None:
    uses = [[(term, last) for term, last in walk(body) if isinstance(term, Use)] for body in bodies]
    calls = [[use.rule for use, _ in of_rule] for of_rule in uses]
    component = graph.components(calls)
    for caller, of_rule in enumerate(uses):
        for use, last in of_rule:
            if not last and component[use.rule] == component[caller]:
                cycle = [caller, *graph.path_to(caller, graph.search(calls, [use.rule]))]
                names = listing([rules[rule].name.text for rule in cycle], " -> ")
                raise SourceError(
                    f"the recursion {names} is not in last position",
                    use.span,
                    "In a regular grammar nothing may follow a recursive use. "
                    "Move it to the end, or repeat with `*`, `+` or `{m, n}`.",
                )


def check_finishing(
    rules: Sequence[tree.Rule], bodies: Sequence[Term], forbidden: Sequence[Term]
) -> bool:
    """Refuse rules that never finish where they must, and say whether the grammar is a source."""
    if not rules:
        return False
    finishes = _finishing_rules(bodies)
    if finishes[0] and not all(finishes):
        name = rules[_root_cause(bodies, finishes)].name
        raise SourceError(
            f"the rule `{name.text}` can never finish, though `{rules[0].name.text}` can",
            name.span,
            "Give it an alternative that ends, such as `| nothing`.",
        )
    for pattern in forbidden:
        for term, _ in walk(pattern):
            if isinstance(term, Use) and not finishes[term.rule]:
                name = rules[term.rule].name
                raise SourceError(
                    f"the rule `{name.text}` can never finish, so nothing matches it", term.span
                )
    return not finishes[0]


def _finishing_rules(bodies: Sequence[Term]) -> list[bool]:
    """Spread 'derives some word' upward from the leaves, visiting each term once."""
    users: dict[Term, list[Term]] = defaultdict(list)
    awaited: dict[Term, int] = {}
    for body in bodies:
        for term, _ in walk(body):
            needs = (bodies[term.rule],) if isinstance(term, Use) else term.parts
            for part in needs:
                users[part].append(term)
            awaited[term] = 1 if isinstance(term, Either) else len(needs)
            if (isinstance(term, Loop) and term.least == 0) or (
                isinstance(term, Lengths) and (term.weights[0] > 0 or len(term.weights) == 1)
            ):
                awaited[term] = 0
    finished = [term for term, count in awaited.items() if count == 0]
    for term in finished:
        for user in users[term]:
            awaited[user] -= 1
            if awaited[user] == 0:
                finished.append(user)
    return [awaited[body] <= 0 for body in bodies]


def _root_cause(bodies: Sequence[Term], finishes: list[bool]) -> int:
    """An unfinishing rule that is on a cycle itself, rather than one that merely uses such."""
    calls = [
        [term.rule for term, _ in walk(body) if isinstance(term, Use) and not finishes[term.rule]]
        for body in bodies
    ]
    component = graph.components(calls)
    stuck = [rule for rule, can in enumerate(finishes) if not can]
    return min(stuck, key=component.__getitem__)
