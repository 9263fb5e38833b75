"""Each stated limit is refused by name, in a process whose memory is capped."""

import subprocess
import sys

import pytest

CAP = 3 * 2**30
BITS = "field x[t] in {0, 1}\n"
PAST_A_LIMIT = {
    "4 MiB": "#" * (4 * 2**20 + 1),
    "100 levels": BITS + "energy " + "(" * 101 + "x[t]" + ")" * 101,
    "10,000 summands": BITS + "energy " + " + ".join(["x[t]"] * 10_001),
    "4,096 symbols": "field x[t] in {0..4096}",
    "100,000 repeats": "grammar G over {0, 1} { S -> 0{100001} }",
    "1,000,000 automaton states": "grammar G over {0, 1} { S -> .* 1 .{24} }",
    "343 sites": BITS + "energy (" + " + ".join(f"x[t+{n}]" for n in range(344)) + ")^2",
    "memory limit": "axis i = 100000, j = 100000\nfield x[i, j] in {0, 1}\nrun sample",
}
CAPPED = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, ({CAP}, {CAP}))
from gramc.cli import main
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
@pytest.mark.parametrize("limit", [*PAST_A_LIMIT, "10,000,000 dots"])
def test_refusal(limit, tmp_path):
    file = tmp_path / "large.gram"
    file.write_text(PAST_A_LIMIT.get(limit, ""))
    model = [str(file)] if limit in PAST_A_LIMIT else ["curves", "n=10000001", "--task", "simulate"]
    ran = subprocess.run(
        [sys.executable, "-c", CAPPED, "run", *model], capture_output=True, text=True, check=False
    )
    assert ran.returncode == 2
    assert limit in ran.stderr
