"""The update of a binary field packed as bits, for 512 sites at a time.

Logic on the neighbours' bits sorts the sites by their gap E(1) − E(0). Each site then compares a
random number with its gap's threshold, from the top bit down, until all sites are decided.
"""

from functools import cache

from gramc_compiler.emit.code import Code
from gramc_compiler.emit.update import Lattice
from gramc_compiler.sites.gaps import Addend
from gramc_compiler.sites.plan import Entry

ARGUMENTS = "state, at, lanes, offsets, thresholds, stream"


def update(
    lattice: Lattice, name: str, addends: list[Addend], gaps: int
) -> tuple[str, list[Entry]]:
    """The source of a field's update, and what its offsets must point at."""
    number, here = lattice.names.index(name), (0,) * len(lattice.axes)
    entries = {Entry("state", number, here): 0, Entry("costs", number, here): 1}
    code = Code()

    def read(entry: Entry) -> str:
        if entry not in entries:
            entries[entry] = len(entries)
            code.add(f"b{entries[entry]} = load_bits(state, at, offsets[{entries[entry]}])")
        return f"b{entries[entry]}"

    code.add("@inlined")
    with code.inside(f"def update_{number}({ARGUMENTS}):"):
        code.add("none = cast(0, np.uint64)", "s0_0 = ~none")
        for stage, addend in enumerate(addends, 1):
            around = [lattice.state(addend.touch.target, site) for site in addend.touch.neighbours]
            bits = tuple(map(read, around))
            if addend.absent is not None:
                present = [read(Entry("present", 0, entry.step)) for entry in around]
                code.add(f"present = {' & '.join(present)}")
            for share in sorted({share for pairs in addend.sums for _, share in pairs}):
                logic = _logic(tuple(each == share for each in addend.shares), bits)
                if addend.absent is not None:
                    logic = (
                        f"{logic} | ~present" if share == addend.absent else f"{logic} & present"
                    )
                code.add(f"share{share} = {logic}")
            for new, pairs in enumerate(addend.sums):
                code.add(
                    f"s{stage}_{new} = "
                    + " | ".join(f"s{stage - 1}_{old} & share{share}" for old, share in pairs)
                )
        code.add("new, undecided = none, lanes")
        with code.inside(f"for level in range(0, {64 * gaps}, {gaps}):"):
            code.add("bit = none")
            code.add(
                *(
                    f"bit |= s{len(addends)}_{gap} & thresholds[level + {gap}]"
                    for gap in range(gaps)
                )
            )
            code.add("decided = undecided & random_words(stream)  # where the random bit differs")
            code.add("new |= decided & bit", "undecided ^= decided")
            with code.inside(f"if level >= {7 * gaps} and not any_bit(undecided):"):
                code.add("break")
        code.add("own = at + (offsets[0] >> 6)")
        code.add("store(state, own, new | load(state, own) & ~lanes)")
    return str(code), list(entries)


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
