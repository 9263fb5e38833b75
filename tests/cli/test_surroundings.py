"""What happens around a run: signals, limits, full disks, encodings, and the cache's size."""

import errno
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import pytest
from click.testing import CliRunner

from gramc import DataError
from gramc.backend import cache, cgroups, memory, threads
from gramc.cli import main
from gramc.io import atomic

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def command(preamble, *words):
    code = f"import os, signal, sys\n{preamble}\nfrom gramc.cli import main\nmain()"
    return subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)


ON_IMPORT = """
import ctypes
def interrupt():
    os.kill(os.getpid(), signal.SIGINT)
    sum(range(100))
class Finder:
    def find_spec(self, name, *_):
        if name == "numpy":
            {}
sys.meta_path.insert(0, Finder())
"""


@linux
@pytest.mark.parametrize(
    "moment",
    [
        "interrupt()",
        "ctypes.CFUNCTYPE(None)(interrupt)()",  # as in LLVM's callbacks, which swallow it
        "try: interrupt()\n            finally: raise ImportError",
    ],
)
def test_ctrl_c_ends_quietly_wherever_it_lands(moment):
    ready = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    ended = command(ready + ON_IMPORT.format(moment), "run", "ising")
    assert (ended.returncode, ended.stderr) == (130, "interrupted\n")


@linux
@pytest.mark.parametrize("megabytes", [200, 2000])
def test_a_small_address_space_gives_the_memory_error(megabytes):
    limit = f"import resource\nresource.setrlimit(resource.RLIMIT_AS, ({megabytes}_000_000,) * 2)"
    fill = (
        "import mmap\n            try:\n                while 1: held.append(mmap.mmap(-1, 10**6))"
    )
    fill += "\n            except OSError: raise ImportError('failed to map segment')"
    ended = command(f"held = []\n{limit}{ON_IMPORT.format(fill)}", "run", "ising")
    assert ended.returncode == 2
    assert ended.stderr.startswith("error: there is not enough memory")


@pytest.mark.parametrize("form", ["text", "html"])
def test_inspect_prints_in_any_encoding(form):
    words = ["inspect", "hdlc", "--show", "matrix", "--format", form]
    narrow, wide = (CliRunner(charset=each).invoke(main, words) for each in ("cp1252", "utf-8"))
    assert narrow.exit_code == 0
    if form == "text":
        assert "λ" in wide.stdout
        assert "lambda" in narrow.stdout
    else:
        assert narrow.stdout_bytes == wide.stdout_bytes


@pytest.mark.usefixtures("scans")
def test_a_full_disk_is_named_and_leaves_nothing_stale(gramc, monkeypatch):
    def fill(stream, arrays):
        stream.write(b"some")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("gramc.io.archives.write_npz", fill)
    said = gramc("run stripes.gram N=scan1.png mu=4,30 -o out", status=2).stderr
    assert f"{Path('out/result.npz')}: No space left on device" in said
    assert not list(Path("out").iterdir())


@linux
def test_a_kill_while_writing_leaves_the_old_file_and_no_other(tmp_path):
    (path := tmp_path / "a").write_text("old")
    killed = f"""from gramc.io.atomic import Path, writing
with writing(Path({str(path)!r})) as stream:
    stream.write(bytes(10**5))
    os.kill(os.getpid(), signal.SIGKILL)"""
    assert command(killed).returncode == -9
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:  # on such a disk, a later run removes it
        os.utime(*tmp_path.glob(".*"), (0, 0))
        atomic.check_writable([path], [])
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_only_abandoned_partial_files_are_removed(tmp_path):
    old, live = atomic.partial_path(tmp_path), atomic.partial_path(tmp_path)
    old.touch()
    live.touch()
    os.utime(old, (0, 0))
    atomic.check_writable([tmp_path / "a"], [])
    assert list(tmp_path.iterdir()) == [live]


V1 = {"cpu/job/cpu.cfs_period_us": "100000", "memory/job/memory.limit_in_bytes": "1000"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000", "memory.max": "1000"}, 2),
        ("0::/", {"cpu.max": "50000 100000", "memory.max": "1000"}, 1),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "1000"}, 64),
        (
            "0::/a/b",
            {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 1", "a/memory.max": "1000"},
            3,
        ),
        ("4:cpu,cpuacct:/job\n3:memory:/job", V1 | {"cpu/job/cpu.cfs_quota_us": "400000"}, 4),
        ("4:cpu,cpuacct:/job\n3:memory:/job", V1 | {"cpu/job/cpu.cfs_quota_us": "-1"}, 64),
    ],
)
def test_a_containers_quotas_are_kept(tmp_path, monkeypatch, membership, files, expected):
    for name, text in {"own": membership, **files}.items():
        atomic.write_bytes(tmp_path / name, f"{text}\n".encode())
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(threads, "processor_quota", cgroups.processor_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (threads.available_threads(), memory.memory_limit()) == (expected, 1000)


@pytest.mark.parametrize(("capability", "toolkit"), [((7, 0), 13), ((7, 0), 12), ((7, 5), 13)])
def test_a_gpu_that_is_too_old_for_the_toolkit_is_named(monkeypatch, capability, toolkit):
    from gramc.mcmc.gibbs import cuda

    device = SimpleNamespace(compute_capability=capability)
    mocked = SimpleNamespace(is_available=lambda: True, get_current_device=lambda: device)
    mocked.runtime = SimpleNamespace(get_version=lambda: (toolkit, 0))
    monkeypatch.setattr(cuda, "SIMULATED", False)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: True)
    monkeypatch.setattr(numba, "cuda", mocked, raising=False)
    if (capability, toolkit) == ((7, 0), 13):
        with pytest.raises(DataError, match=r"capability 7\.0.*numba-cuda\[cu12\]"):
            cuda.require_gpu()
    else:
        assert cuda.require_gpu() is None


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAMC_CACHE", str(tmp_path))
    monkeypatch.setenv("GRAMC_CACHE_MB", "1")
    (tmp_path / "mine.bin").write_bytes(bytes(2_000_000))
    built = []
    for key in "abcadacb":
        for entry in cache.entries():  # since a file system's clock may be coarse
            os.utime(entry, (entry.stat().st_mtime - 10,) * 2)
        cache.remembered("kernel", key, lambda key=key: built.append(key) or bytes(300_000))
    assert "".join(built) == "abcdb"
    assert len(cache.entries()) == 3
    assert len(list((tmp_path / "locks").iterdir())) <= 3
    assert (tmp_path / "mine.bin").exists()
