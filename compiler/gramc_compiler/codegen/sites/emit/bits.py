"""The update of a binary field packed as bits, for 512 sites at a time, or 64 a GPU thread.

Logic on the neighbours' bits sorts the sites by their gap E(1) − E(0). Each site then compares a
random number with its gap's threshold, from the top bit down, until all sites are decided.
"""

from functools import cache

from gramc_compiler.codegen.sites.emit.update import LatticeCode
from gramc_compiler.codegen.sites.emit.writer import UpdateWriter
from gramc_compiler.codegen.sites.gaps import Addend, Gaps
from gramc_compiler.codegen.sites.plan import Entry

ARGUMENTS = "state, at, lanes, offsets, thresholds, stream"
FEWEST_LEVELS = 8  # before these, asking whether all sites are decided is a waste


def update(lattice: LatticeCode, name: str, gaps: Gaps) -> tuple[str, list[Entry]]:
    """The source of a field's update, and what its offsets must point at."""
    number, here = lattice.names.index(name), (0,) * len(lattice.axes)
    entries = {Entry("state", number, here): 0, Entry("costs", number, here): 1}
    code = UpdateWriter(lattice.derivation.signature.device)

    def read(entry: Entry) -> str:
        if entry not in entries:
            entries[entry] = len(entries)
            code.add(f"b{entries[entry]} = load_bits(state, at, offsets[{entries[entry]}])")
        return f"b{entries[entry]}"

    code.add("@inlined")
    with code.inside(f"def update_{number}({ARGUMENTS}):"):
        code.add("own = at + (offsets[0] >> 6)", "old = load(state, own)")
        code.add("none = cast(0, np.uint64)", "s0_0 = ~none")
        for stage, addend in enumerate(gaps.addends, 1):
            around = [lattice.state(addend.touch.target, site) for site in addend.touch.neighbours]
            bits = tuple(map(read, around))
            if addend.absent is not None:
                present = [read(Entry("present", 0, entry.step)) for entry in around]
                code.add(f"present = {' & '.join(present)}")
            _add_shares(code, stage, addend, bits)
        _compare(code, gaps)
        # On a GPU, other threads are flipping the ghosts in this word.
        code.add("return old ^ new" if code.on_gpu else "store(state, own, new)")
    return str(code), list(entries)


def _add_shares(code: UpdateWriter, stage: int, addend: Addend, bits: tuple[str, ...]) -> None:
    for share in sorted({share for pairs in addend.sums for _, share in pairs}):
        logic = _logic(tuple(each == share for each in addend.shares), bits)
        if addend.absent is not None:
            logic = f"{logic} | ~present" if share == addend.absent else f"{logic} & present"
        code.add(f"share{share} = {logic}")
    for new, pairs in enumerate(addend.sums):
        ways = (f"s{stage - 1}_{old} & share{share}" for old, share in pairs)
        code.add(f"s{stage}_{new} = {' | '.join(ways)}")


def _compare(code: UpdateWriter, gaps: Gaps) -> None:
    """A site takes its threshold's bit at the first level where the random bit differs from it."""
    last, count = f"s{len(gaps.addends)}_", len(gaps.compared)
    code.add(*(f"{last}{gap} |= {last}{mirror}" for mirror, gap in gaps.mirrors.items()))
    code.add("new, undecided = old, lanes")
    # One block of a GPU's generator serves two levels.
    words = ("first", "second") if code.on_gpu else ("random_words(stream)",)
    code.add("level = 0")
    with code.inside(f"while level < {64 * count}:"):
        if code.on_gpu:
            code.add("first, second = random_pair(stream, level)")
        for turn, word in enumerate(words):
            code.add(f"bit = thresholds[level + {turn * count}]")
            for n, gap in enumerate(gaps.compared[1:], turn * count + 1):
                code.add(f"bit ^= {last}{gap} & thresholds[level + {n}]")
            code.add("new ^= (new ^ bit) & undecided", f"undecided &= ~{word}")
        code.add(f"level += {len(words) * count}")
        with code.inside(f"if level >= {FEWEST_LEVELS * count} and not any_bit(undecided):"):
            code.add("break")
    if gaps.mirrors:
        code.add(f"new ^= lanes & ({' | '.join(f'{last}{mirror}' for mirror in gaps.mirrors)})")


@cache
def _logic(truth: tuple[bool, ...], bits: tuple[str, ...]) -> str:
    """Bitwise code with a given truth table, by splitting on each bit in turn."""
    if len(set(truth)) == 1:
        return "~none" if truth[0] else "none"
    low, high, bit = truth[: len(truth) // 2], truth[len(truth) // 2 :], bits[0]
    if low == high:
        return _logic(low, bits[1:])
    if all(a != b for a, b in zip(low, high, strict=True)):
        return f"({bit} ^ {_logic(low, bits[1:])})" if len(set(low)) > 1 else "~" * low[0] + bit
    return f"(~{bit} & {_logic(low, bits[1:])} | {bit} & {_logic(high, bits[1:])})"
