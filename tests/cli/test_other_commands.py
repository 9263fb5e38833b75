"""`encode`, `decode`, `inspect`, `check`, `list` and `cache`."""

from pathlib import Path

import pytest
from PIL import Image

import gramc as api
from gramc import demos

CODES = """
param longest = 3
grammar Clean over {A, C, G, T} { forbid A{longest + 1}, "GAATTC" }
grammar Steps over {up, down, level} { forbid up up }
"""
MESSAGE = bytes(range(256))


@pytest.fixture
def codes(gramc):
    Path("codes.gram").write_text(CODES)
    Path("message.bin").write_bytes(MESSAGE)


@pytest.mark.usefixtures("codes")
@pytest.mark.parametrize("words", ["words.txt", "words.fasta"])
@pytest.mark.parametrize("grammar", ["Clean", "Steps"])
def test_bytes_come_back_in_either_case(gramc, grammar, words):
    gramc(f"encode codes.gram message.bin -n 100 --grammar {grammar} -o {words}")
    Path(words).write_text(Path(words).read_text().swapcase(), newline="\r\n")
    gramc(f"decode codes.gram {words} --grammar {grammar} -o again.bin")
    assert Path("again.bin").read_bytes() == MESSAGE


@pytest.mark.parametrize("message", [b"", MESSAGE])
def test_bytes_come_back_through_pipes(gramc, message):
    words = gramc("encode hdlc - -n 30", stdin=message).stdout
    assert {len(word) for word in words.split()} == {30}
    assert gramc("decode hdlc -", stdin=words).stdout_bytes == message


@pytest.mark.usefixtures("codes")
def test_a_param_shapes_the_code(gramc):
    command = "encode codes.gram message.bin -n 50 --grammar Clean"
    assert "AA" in gramc(command).stdout
    assert "AA" not in gramc(f"{command} longest=1").stdout


@pytest.mark.usefixtures("codes")
@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        ("decode hdlc -", "0101010\n0111101\n", "word 1 breaks `HDLC` at position 4"),
        ("decode hdlc -", "0101\n0121\n", "line 2, column 3"),
        ("decode hdlc absent.txt", None, "absent.txt"),
        ("encode codes.gram message.bin -n 9", None, "`--grammar`: Clean, Steps"),
        ("encode codes.gram message.bin -n 9 --grammar clear", None, "Did you mean `Clean`?"),
        ("encode ising message.bin -n 9", None, "no regular grammar"),
        ("encode hdlc message.bin -n 9 -o message.bin", None, "is an input"),
        ("inspect codes.gram -o codes.gram", None, "is an input"),
        ("run codes.gram", None, "no `run` line"),
    ],
)
def test_a_fault_is_named(gramc, arguments, stdin, message):
    assert message in gramc(arguments, status=2, stdin=stdin).stderr


def test_inspect_shows_the_capacity(gramc):
    assert "0.879146" in gramc("inspect hdlc").stdout


def test_inspect_writes_what_it_would_print(gramc):
    assert gramc("inspect hdlc --show chain -o chain.txt").stdout == ""
    assert Path("chain.txt").read_text() == gramc("inspect hdlc --show chain").stdout


def test_a_demo_is_listed_and_run(gramc, monkeypatch):
    def square(seed):
        """A red square."""
        return demos.Demo(Image.new("RGB", (seed, seed), "red"), {"area": seed**2})

    monkeypatch.setattr(demos, "demos", lambda: {"square": square})
    assert gramc("demo").stdout == "square  A red square.\n"
    assert gramc("demo square --seed 3 -o out").stdout.startswith("area  9\n")
    with Image.open("out/square.png") as picture:
        assert picture.size == (3, 3)
    assert "Did you mean `square`?" in gramc("demo squares", status=2).stderr


def test_check_reports_every_file(gramc):
    Path("bad.gram").write_text("param w = 1\nfeild x[t] in {0, 1}\n")
    outcome = gramc("check bad.gram hdlc", status=2)
    assert outcome.stdout == "hdlc: ok\n"
    assert "bad.gram:2:1" in outcome.stderr


def test_list_describes_each_bundled_model(gramc):
    rows = [line.split(maxsplit=1) for line in gramc("list").stdout.splitlines()]
    assert [name for name, _ in rows] == sorted(api.bundled())


def test_the_cache_is_shown_and_cleared(gramc, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAMC_CACHE", str(tmp_path / "cache"))
    assert "cache: 0 entries" in gramc("cache").stdout
    api.compile(f"field x[t] in {{0, 1}}  # new to this process: {tmp_path}")
    assert "cache: 0 entries" not in gramc("cache").stdout
    gramc("cache clear")
    assert api.cache.entries() == []
