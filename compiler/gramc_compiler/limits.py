"""The stated limits of the language. Each is checked before the work that it bounds."""

from dataclasses import dataclass

from gramc_compiler.errors import SourceError, Span


@dataclass(frozen=True)
class Limit:
    most: int
    what: str

    def __str__(self) -> str:
        return f"the limit of {self.most:,} {self.what}"

    def check(self, amount: float, span: Span) -> None:
        if amount > self.most:
            raise SourceError(f"this passes {self}", span)


FILE_BYTES = Limit(4 * 2**20, "bytes a file (4 MiB)")
NESTING = Limit(100, "levels of nesting")
SUMMANDS = Limit(10_000, "summands")
OPERATIONS = Limit(100_000, "operations a summand, with every `let` written out")
SYMBOLS = Limit(4_096, "symbols an alphabet")
ENTRIES = Limit(100_000_000, "entries a param")
REPEATS = Limit(100_000, "repeats")
STATES = Limit(1_000_000, "automaton states")
FOOTPRINT = Limit(343, "sites a footprint")
