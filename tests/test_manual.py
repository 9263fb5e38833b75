"""The manual's examples run, its links lead somewhere, and every demo draws its picture."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

import gramc
from gramc.cli import main
from gramc.demos import demos

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|gram|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def _readers_folder(tmp_path, monkeypatch):
    """Holds the images that the manual supposes its reader to have."""
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    rates = np.pad(np.full((12, 12), 70), 8, constant_values=20)
    for seed, name in enumerate(["cells.tif", "new.tif", "images/a.tif", "images/b.tif"]):
        tifffile.imwrite(name, np.random.default_rng(seed).poisson(rates).astype(np.uint16))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
@pytest.mark.usefixtures("_readers_folder")
def test_examples(page):
    names = {}
    for kind, text in BLOCK.findall(page.read_text("utf-8")):
        if kind == "python" and ("import torch" not in text or find_spec("torch")):
            exec(compile(text, page.name, "exec"), names)
        elif kind == "gram":
            assert gramc.compile(text, page.name).explain()
        for command in re.findall(r"^\$ gramc (.*)", text, re.MULTILINE):
            ran = CliRunner().invoke(main, shlex.split(command))
            assert ran.exit_code == 0, f"{command}\n{ran.output}"


@each_page
def test_links(page):
    for target, heading in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert heading in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
            ]


@pytest.mark.parametrize("name", ["architecture.md", "papers.md"])
def test_the_source_files_that_a_page_names_exist(name):
    files = [
        path.as_posix()
        for top in ("compiler", "runtime", "tests")
        for path in (CHECKOUT / top).rglob("*.py")
    ]
    for named in re.findall(r"`([\w/]+\.py)`", (CHECKOUT / "docs" / name).read_text("utf-8")):
        assert any(file.endswith(f"/{named}") for file in files), named


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * name.startswith("pet_"))
        for name in demos()
        if not name.startswith("figure")
    ],
)
def test_demo(name):
    demo = demos()[name](0)
    assert np.asarray(demo.picture).std() > 10
    assert np.isfinite(list(demo.measured.values())).all()
