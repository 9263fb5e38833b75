"""Every task and method, on models that nothing was tuned to."""

import tempfile
from functools import cache, partial

import gramc
from benchmarks import sites
from benchmarks.jobs import FRESH, load
from benchmarks.measure import (
    WALL,
    CommandFailed,
    Figure,
    Table,
    command_line,
    failure,
    installed,
    least,
    missing,
    race,
)
from benchmarks.rivals import RIVALS

ROUNDS, ENOUGH = 5, 0.3  # no more rounds after this many seconds
TARGETS = {"smear": 2}  # times as fast as the peer


@cache
def solved(job):
    """Its data, a first result, and the processor's seconds on one thread after that."""
    data = job.data()
    return data, job.call(data), least(partial(job.call, data), ROUNDS, enough=ENOUGH)


def gain_from_threads(job):
    calls = [partial(job.call, solved(job)[0], threads) for threads in (1, 2)]
    calls[1]()
    one, two = race(calls, ROUNDS, WALL, ENOUGH)
    return one / two


def in_python(small, large):
    _, result, seconds = solved(large)
    sweeps = large.options.get("sweeps")
    return {
        "Method": result.method,
        "Small": small.size,
        "Small, ms": solved(small)[2] * 1e3,
        "Large": large.size,
        "Large, ms": seconds * 1e3,
        "Sweeps": sweeps or result.diagnostics.get("sweeps"),
        "ns a site": seconds / large.sites * 1e9,
        "ns an update": sweeps and seconds / large.sites / sweeps * 1e9,
        "Two threads against one, small": gain_from_threads(small),
        "On the large": gain_from_threads(large),
    }


def command_seconds(job, threads):
    with tempfile.TemporaryDirectory() as folder:
        return command_line(*job.arguments(solved(job)[0], folder), "--threads", threads).seconds


def on_the_command_line(leading, small, large):
    row = {"Large, s": command_seconds(large, 1)}
    if large in leading:
        row["Large, two threads"] = command_seconds(large, 2)
        row["Small"] = command_seconds(small, 1)
        row["Small, two threads"] = command_seconds(small, 2)
    return row


def beside_rival(_, job):
    (data, result, ours), (module, rival) = solved(job), RIVALS[str(job)]
    theirs, fields = rival(job, result.params | data)
    above = fields and result.energy - load(job.model).score(data | fields).energy
    return {
        "Peer": module,
        "gramc, ms": ours * 1e3,
        "Peer, ms": theirs * 1e3,
        "Times as fast": Figure(theirs / ours, least=TARGETS.get(job.model)),
        "Energy above theirs, a site": fields and Figure(above / job.sites, "+.1e"),
    }


def rows(measure, pairs):
    for small, large in pairs:
        try:
            yield {"Job": str(large), **measure(small, large)}
        except (gramc.GramError, CommandFailed) as error:
            yield {"Job": f"{failure(error)} ({large})"}


def against_binary(name, sweeps=300):
    binary, with_input, _, _ = sites.CASES["Ising with an input"]
    for label, data in (("", sites.SIZES), (" with an input", with_input)):
        calls = [
            partial(model.sample, given, sweeps=sweeps, threads=1)
            for model, given in ((load(name), data), (binary, with_input))
        ]
        ours, reference = race(calls, 4)
        yield {
            "Model": name + label,
            "ns an update": ours / sites.SITES / sweeps * 1e9,
            "Over the binary model's": Figure(ours / reference, most=5),
        }


def fresh(asked):
    pairs = [pair for pair in FRESH if str(pair[1]).startswith(asked.only)]
    yield Table(
        "Through Python, after a first call. Times are the processor's on one thread, and threads "
        "are compared by the clock. A job without `sweeps` stops by itself. A dot is a site.",
        rows(in_python, pairs),
    )
    leading = {large.model: large for _, large in reversed(pairs)}.values()
    yield Table(
        "The same jobs as whole commands, by the clock, with a warm cache. Each model's first job "
        "also runs on two threads and on its small input.",
        rows(partial(on_the_command_line, leading), pairs),
    )
    needs = {pair: RIVALS[str(pair[1])][0] for pair in pairs if str(pair[1]) in RIVALS}
    yield from missing(*sorted(set(needs.values())))
    yield Table(
        "The large jobs beside peers, on one thread. THRML's time leaves out building and "
        "compiling, and is scaled where it runs fewer sweeps; hmmlearn's on `pulses` is scaled "
        "from a short line.",
        rows(beside_rival, [pair for pair, module in needs.items() if installed(module)]),
    )
    names = [name for name in ("three_state", "plaquette") if name.startswith(asked.only)]
    yield Table(
        "Gibbs sweeps of a 512² torus, over those of the Ising model with per-site data.",
        (row for name in names for row in against_binary(name)),
    )
