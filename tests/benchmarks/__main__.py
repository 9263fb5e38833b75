"""Runs the benchmark, and prints Markdown tables with each target beside its figure."""

import argparse
import json
import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

sys.path.pop(0)  # this folder, whose automata.py would hide automata-lib's package
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.measure import WALL, Table, apart, show, timed
from benchmarks.sections import GROUPS, SECTIONS, run

PACKAGES = "gramc numba llvmlite numpy scipy sympy thrml jax hmmlearn PyMaxflow automata-lib"


def machine():
    described = Path("/proc/cpuinfo")
    text = described.read_text() if described.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    found = {
        "Processor": name[1] if name else platform.processor(),
        "Vectors": ", ".join(sorted(set(re.findall(r"\b(?:avx2|avx512f|asimd)\b", text)))),
        "Cores": os.cpu_count(),
        "System": f"{platform.system()} {platform.machine()}",
        "Python": platform.python_version(),
    }
    if hasattr(os, "getloadavg"):
        found["Load at the start"] = os.getloadavg()[0]
    return found


def versions():
    present = {each.name: each.version for each in metadata.distributions()}
    return {name: present.get(name, "none") for name in PACKAGES.split()}


def parse():
    groups = "\n".join(f"{name}: {' '.join(members)}" for name, members in GROUPS.items())
    parser = argparse.ArgumentParser(
        "python tests/benchmarks",
        description=__doc__,
        epilog=groups,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="SECTION", help="sections or groups; by default, all")
    add("--data", type=Path, metavar="FOLDER", help="holds nuclei/, axons/, pet/ and curves/")
    add("--only", default="", metavar="TEXT", help="in fresh and startup, jobs that begin so")
    add("--json", type=Path, metavar="FILE", help="saves the figures")
    asked = parser.parse_args()
    asked.names = [each for name in asked.names or SECTIONS for each in GROUPS.get(name, [name])]
    if unknown := set(asked.names) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(sorted(unknown))}. There are:\n{groups}")
    if asked.data and not asked.data.is_dir():
        parser.error(f"{asked.data} is not a folder")
    return asked


def main():
    asked = parse()
    saved = {"machine": machine(), "versions": versions(), "sections": {}}
    print("# Benchmark")
    for part in ("machine", "versions"):
        show(Table(f"The {part}:", [saved[part]]))
    for name in dict.fromkeys(asked.names):
        print(f"\n## {name}", flush=True)
        # A process each, so that no section inherits another's threads or peak of memory.
        seconds, found = timed(lambda name=name: apart(run, name, asked), WALL)
        saved["sections"][name] = found | {"seconds": seconds}
        print(f"\nThis section took {seconds:.0f} s.")
        if asked.json:
            asked.json.write_text(json.dumps(saved, indent=1, default=float))
    misses = [
        f"- {name}: {miss}" for name, found in saved["sections"].items() for miss in found["misses"]
    ]
    print("\n## Misses\n", *(misses or ["None."]), sep="\n")


if __name__ == "__main__":
    main()
