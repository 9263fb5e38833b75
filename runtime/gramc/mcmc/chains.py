"""Markov chains side by side, and the moves that take turns on them.

A move keeps the fields in the layout that suits its kernel. `Chains` hands it whatever the other
moves have changed, so moves know nothing of one another, and any list of them is a sampler.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields
from gramc.mcmc.states import States, states_of


class SweepBatch(NamedTuple):
    """Consecutive sweeps, for a move to make."""

    betas: Array  # [sweep, chain], with one column if all chains share it
    first: int  # the number of its first sweep in the run
    tuning: int  # sweeps of burn-in that are left; while there are any, a move may adapt
    tallied: int  # how many of the first chains add to the tallies

    def sweeps(self) -> Iterator["SweepBatch"]:
        """A batch for each of its sweeps."""
        return self.parts(1)

    def parts(self, length: int) -> Iterator["SweepBatch"]:
        for n in range(0, len(self.betas), length):
            betas = self.betas[n : n + length]
            yield SweepBatch(betas, self.first + n, max(self.tuning - n, 0), self.tallied)


class Move(ABC):
    """A transition that keeps each chain's fields legal, and distributed as exp(−β · energy).

    One that writes no field is an observer, such as a running sum.
    """

    writes: Sequence[str] = ()  # the fields that it changes
    period = 1  # it is made once in so many sweeps, unless it is the first of its list
    tunes = False  # whether it adapts during burn-in
    # Spent so far. It is counted, not timed, so that a seed gives one result under any load.
    work = 0.0  # in units of about a nanosecond of one core

    @abstractmethod
    def load(self, changed: Fields) -> None:
        """Takes the fields that other moves have changed, each [chain, *sites]."""

    @abstractmethod
    def advance(self, batch: SweepBatch) -> None:
        """Moves every chain, once for each sweep."""

    def fields(self) -> Fields:
        """Those that it writes, each [chain, *sites]. Later sweeps do not change these arrays."""
        return {}

    def states(self) -> States:
        """One look at the fields that it writes."""
        return states_of(self.fields())

    def watched(self, batch: SweepBatch, every: int) -> Iterator[States]:
        """`advance`, with a look after every so many of the batch's sweeps."""
        for part in batch.parts(every):
            self.advance(part)
            if len(part.betas) == every:
                yield self.states()

    def permute(self, order: Array) -> None:
        """Chain c takes the state of chain `order[c]`. Tallies stay where they are."""
        self.load({name: field[order] for name, field in self.fields().items()})

    def tallies(self) -> dict[str, Array]:
        """Its estimates, as means over the tallied chains and sweeps."""
        return {}

    def clear_tallies(self) -> None:  # noqa: B027
        """Starts them anew."""

    def diagnostics(self) -> dict[str, Any]:
        return {}

    def biases(self) -> list[str]:
        """A sentence for each reason why its chains may not reach the model's distribution."""
        return []

    def doubts(self) -> list[str]:
        """A sentence for each thing that it relies on, and that is not proved."""
        return []


class Chains:
    """`count` chains, on which `moves` are made in turn. All moves begin from the same fields.

    A `ladder` scales β for each chain. It may be longer than `count`: the further chains, such as
    the hot replicas of tempering, are moved but neither tallied nor returned.
    """

    def __init__(self, moves: Sequence[Move], count: int, ladder: Array | None = None) -> None:
        self.moves, self.count, self.sweeps = moves, count, 0
        self.ladder = np.ones(1) if ladder is None else ladder
        self._last_writer = {name: move for move in moves for name in move.writes}
        self._stale: dict[Move, set[str]] = {move: set() for move in moves}
        self._fetched: Fields = {}

    def advance(self, betas: Array, tally: bool = False, tuning: int = 0) -> None:
        """One sweep for each β. The first move runs on until another is due."""
        leader, *others = self.moves
        done, tallied = 0, self.count * tally

        def batch(start: int, stop: int) -> SweepBatch:
            scaled = betas[start:stop, None] * self.ladder
            return SweepBatch(scaled, first + start, max(tuning - start, 0), tallied)

        first = self.sweeps
        while done < len(betas):
            due = (done + move.period - (first + done) % move.period for move in others)
            start, done = done, min([len(betas), *due])
            self._make(leader, batch(start, done))
            for move in others:
                if (first + done) % move.period == 0:
                    self._make(move, batch(done - 1, done))
        self.sweeps += done

    def watched(
        self, betas: Array, every: int, tally: bool = False, tuning: int = 0
    ) -> Iterator[States]:
        """`advance`, with a look at all chains after every so many of these sweeps."""
        if len(self.moves) == 1:
            batch = SweepBatch(
                betas[:, None] * self.ladder, self.sweeps, tuning, self.count * tally
            )
            self.sweeps, self._fetched = self.sweeps + len(betas), {}
            yield from self.moves[0].watched(batch, every)
            self._fetched = {}
        else:
            yield from self._watched_singly(betas, every, tally, tuning)

    def _watched_singly(
        self, betas: Array, every: int, tally: bool, tuning: int
    ) -> Iterator[States]:
        for n in range(0, len(betas), every):
            self.advance(betas[n : n + every], tally, max(tuning - n, 0))
            if n + every <= len(betas):
                yield self.states()

    def states(self) -> States:
        """One look at all chains, with those that are not returned."""
        writer, *others = set(self._last_writer.values())
        if not others:
            return writer.states()
        return states_of({name: self._field(name) for name in self._last_writer})

    def permute(self, order: Array) -> None:
        """Chain c takes the state of chain `order[c]`."""
        writers = dict.fromkeys(self._last_writer.values())
        for move in writers:
            move.permute(order)
        for move, stale in self._stale.items():
            stale.update(name for name, writer in self._last_writer.items() if writer is not move)
        self._fetched = {}

    def _make(self, move: Move, batch: SweepBatch) -> None:
        self.up_to_date(move)
        move.advance(batch)
        for names in self._stale.values():
            names.update(move.writes)
        self._stale[move].clear()
        for name in move.writes:
            self._last_writer[name] = move
            self._fetched.pop(name, None)

    def _field(self, name: str) -> Array:
        if name not in self._fetched:
            writer = self._last_writer[name]
            own = writer.fields().items()
            self._fetched |= {n: field for n, field in own if self._last_writer[n] is writer}
        return self._fetched[name]

    def all_fields(self) -> Fields:
        """The free fields of every chain on the ladder, each [chain, *sites]."""
        return {name: self._field(name) for name in self._last_writer}

    def fields(self) -> Fields:
        """The free fields now, each [chain, *sites]."""
        kept = slice(self.count if len(self.ladder) > self.count else None)
        return {name: field[kept] for name, field in self.all_fields().items()}

    def replace(self, fields: Fields) -> None:
        """Puts these in the place of what `all_fields` gives."""
        self._fetched = self.all_fields() | fields
        for names in self._stale.values():
            names.update(fields)
        for move in dict.fromkeys(self._last_writer.values()):
            self.up_to_date(move)

    def up_to_date(self, move: Move) -> None:
        """Hands a move what has changed since it was last made, so that it can be asked."""
        if stale := self._stale[move]:
            move.load({name: self._field(name) for name in self._last_writer if name in stale})
            stale.clear()

    @property
    def tunes(self) -> bool:
        return any(move.tunes for move in self.moves)

    def tallies(self) -> dict[str, Array]:
        """Where several moves estimate one thing, the first of them is believed."""
        return {name: a for move in reversed(self.moves) for name, a in move.tallies().items()}

    def clear_tallies(self) -> None:
        for move in self.moves:
            move.clear_tallies()

    @property
    def work(self) -> float:
        return sum(move.work for move in self.moves)

    def diagnostics(self) -> dict[str, Any]:
        return {name: value for move in self.moves for name, value in move.diagnostics().items()}


def joined(parts: list[Fields]) -> Fields:
    """Arrays of the same names, concatenated along their leading axis."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
