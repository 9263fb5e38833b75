"""FASTA and FASTQ files on the command line."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

HMM = """
alphabet Base = {A, C, G, T}
param E = [[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]] fit
field x[t] in {low, high}
observe y[t] in Base ~ Categorical(E[x[t]])
energy 2 * (x[t] != x[t+1])
run map
"""
RUN = "run hmm.gram E=[[0.4,0.1,0.1,0.4],[0.1,0.4,0.4,0.1]]"
READS = {"one": "ATTANGCGC", "two": "gc", "three": "CGCGCGTATATAT"}
FASTA = "".join(f">{name} a read\n{word[:5]}\n{word[5:]}\n" for name, word in READS.items())
FASTQ = "".join(f"@{name} a read\n{word}\n+\n{'@' * len(word)}\n" for name, word in READS.items())
FILES = {
    "reads.fasta": FASTA.encode(),
    "windows.FA": ("\ufeff; saved on Windows\n" + FASTA.replace("read", "réad"))
    .replace("\n", "\r\n")
    .encode(),
    "reads.fa.gz": gzip.compress(FASTA.encode()),
    "reads.fq": f"{FASTQ}\n".encode(),
    "reads.fastq.gz": gzip.compress(FASTQ.encode()),
}


@pytest.fixture(autouse=True)
def _files(gramc):
    Path("hmm.gram").write_text(HMM)
    for name, contents in FILES.items():
        Path(name).write_bytes(contents)


def energies(outcome):
    return {name: each["energy"] for name, each in json.loads(outcome.stdout)["results"].items()}


@pytest.mark.parametrize("file", FILES)
def test_each_record_is_a_data_set(gramc, file):
    alone = {n: json.loads(gramc(f"{RUN} y={w} --json").stdout)["energy"] for n, w in READS.items()}
    assert energies(gramc(f"{RUN} y={file} --json -o out")) == pytest.approx(alone)
    assert np.load("out/one/result.npz")["x"][[0, -1]].tolist() == [0, 1]
    title = "two a réad" if file == "windows.FA" else "two a read"
    assert Path("out/x.fasta").read_text("utf-8").splitlines()[2:4] == [f">{title}", "high high"]
    assert energies(gramc(f"{RUN} y={file} x=out/x.fasta --task score --json")) == pytest.approx(
        alone
    )


def test_records_are_paired_by_name_and_globs_keep_files_apart(gramc):
    Path("x.fa").write_text(">two\nlow\nhigh\n>three\n" + "low " * 13 + "\n>one\n" + "low " * 9)
    found = energies(gramc(f"{RUN} y=reads.fq x=x.fa --task score --json"))
    assert found["two"] == pytest.approx(2 - np.log(0.1 * 0.4))
    Path("y.fa").write_text(">only\nACGT\n")
    assert list(energies(gramc(f"{RUN} y=[ry]*.fa* --json")))[-1].endswith("/only")
    Path("x.fa").write_text(">two\nlow high\n>one\nlow low\n")
    assert "3 for `y` and 2 for `x`" in gramc(f"{RUN} y=reads.fq x=x.fa", 2).stderr


def test_a_bad_record_costs_no_other(gramc):
    Path("bad.fa").write_text(f"{FASTA}>gap\nAC-T\n>empty\n>../one\nAC\n>one\nAA\n")
    outcome = gramc(f"{RUN} y=bad.fa --json -o out", 2)
    assert "gap: `y` holds `-` at [2]" in outcome.stderr
    assert "empty: `y` is empty" in outcome.stderr
    assert list(energies(outcome)) == [*READS, "_one", "one_2"]
    Path("cut.fq.gz").write_bytes(FILES["reads.fastq.gz"][:-9])
    assert "cut.fq.gz: this is not gzipped" in gramc(f"{RUN} y=cut.fq.gz", 2).stderr
    Path("cut.fq").write_text(FASTQ[:-5])
    assert "cut.fq: " in gramc(f"{RUN} y=cut.fq", 2).stderr


def test_an_input_is_never_overwritten(gramc):
    Path("x.fasta").write_text(FASTA)
    assert "is an input" in gramc(f"{RUN} y=x.fasta -o .", 2).stderr


def test_one_record_is_one_run_and_simulations_are_words(gramc):
    gramc(f"{RUN} t=90 --task simulate --seed 0 -o made")
    word = Path("made/y.txt").read_text().strip()
    Path("one.fq").write_text(f"@one\n{word}\n+\n{'I' * 90}\n")
    reports = [
        json.loads(gramc(f"{RUN} y={y} --json").stdout) for y in (word, "one.fq", "made/y.fasta")
    ]
    assert len({each["energy"] for each in reports}) == 1


def test_fit_takes_each_record(gramc):
    whole = json.loads(gramc("fit hmm.gram y=reads.fasta --json").stdout)["params"]["E"]
    apart = " ".join(f"y={word}" for word in READS.values())
    np.testing.assert_allclose(
        whole, json.loads(gramc(f"fit hmm.gram {apart} --json").stdout)["params"]["E"]
    )


def test_words_of_the_first_release_decode_by_the_same_command(gramc):
    Path("stored.txt").write_text(
        "ACTAAGAATCGGAAGGCTATGAGCCACGAGGCTTTAAGTGGAGAGTGGCA\n"
        "AACAATCAAAGAATAAATATCTATAAAGTGTGAGAATACTTCGCAGGTTT\n"
        "CCAGTACCACGCTTCCAACATATCGCCCGGTCTCCGATCCCTTGATCAGT\n"
    )
    assert gramc("decode dna stored.txt").stdout == "Stored with the first release."
