"""Generated convex problems under default settings, against scipy's minimum of each."""

from benchmarks.measure import Figure, Table
from continuous.convex_problems import KINDS, error_of

EACH = 12


def rows():
    for number, kind in enumerate(KINDS):
        runs = [error_of(number + n * len(KINDS), kind) for n in range(EACH)]
        yield {
            "Kind": str(kind),
            "Worst site, in the noise's spread": Figure(max(e for e, _ in runs), ".1e", most=0.01),
            "Most steps of Newton's": max(r.diagnostics.get("newton_steps", 0) for _, r in runs),
        }


def convex(_):
    yield Table(
        f"{EACH * len(KINDS)} seeded problems, {EACH} of each kind, with gaps, outliers, weights "
        "from 10⁻³ to 10⁷, scales from 10⁻¹² to 10¹², and offsets of up to 10⁸ times the noise.",
        rows(),
    )
