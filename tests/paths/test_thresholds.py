"""No answer depends on the code path that a size picks."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gramc
import gramc_compiler
from paths.forcing import SIDES, assignments
from paths.thresholds import OTHERS, THRESHOLDS, UNREACHED

HERE = Path(__file__).parent


def constants():
    """The source text of each constant's value, by its module and name."""
    found = {}
    for package in (gramc, gramc_compiler):
        root = Path(package.__file__).parent
        for path in root.rglob("*.py"):
            parts = package.__name__, *path.relative_to(root).with_suffix("").parts
            for name, value, _ in assignments(ast.parse(path.read_bytes())):
                found[".".join(parts), name] = ast.unparse(value)
    return found


def test_the_list_is_up_to_date():
    found = constants()
    listed = {(module, name) for module, names in THRESHOLDS.items() for name in names}
    gone = sorted(listed - found.keys())
    assert not gone, f"{gone} have moved or gone: mend paths/thresholds.py"
    sizes = {
        (module, name)
        for (module, name), value in found.items()
        if value.startswith("2 ** ")
        and name not in OTHERS
        and not set(module.split(".")) & UNREACHED
    }
    new = sorted(sizes - listed)
    assert not new, f"{new} look like sizes: list them in paths/thresholds.py"


@pytest.mark.parametrize("side", [pytest.param(SIDES[0], marks=pytest.mark.slow), SIDES[1]])
def test_known_answers_with_every_threshold_forced(side):
    plugin = ["-p", "paths.forcing", f"--thresholds={side}", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *plugin, "test_known_answers.py"]
    run = subprocess.run(command, cwd=HERE, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stdout + run.stderr
