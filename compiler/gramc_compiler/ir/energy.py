"""The part of a program from which kernels are derived. It keys them in the cache."""

from dataclasses import dataclass

from gramc_compiler.ir.program import Field, Term


@dataclass(frozen=True)
class LinearMap:
    """A linear operator on a path from the unknown real fields to a term."""

    name: str
    operand: str
    let: Term | None  # the operand, if it is a formula


@dataclass(frozen=True)
class LocalEnergy:
    """The terms that read what is unknown, after every pass."""

    fields: tuple[Field, ...]  # those that are unknown, whether discrete or real
    terms: tuple[Term, ...]
    periodic: tuple[str, ...] = ()
    maps: tuple[LinearMap, ...] = ()  # each after those that it reads
