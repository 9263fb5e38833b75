"""The four forms of a document, the views of each kind of model, and notebooks."""

import io
import json
import pickle
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import gramc
from gramc_compiler.explain.document.characters import tex
from gramc_compiler.explain.document.templates import typeset

KINDS = ("hdlc", "nuclei", "pet_edges", "curves")
MARKUP = r"</pre><script>x()</script> \end{document} \input{x} $ % ^^5c ~ & {"
ODD = f"""
param größe_1 = 0.000001
param lambda = 2
field 場[t] in {{a_b, 赤}}
grammar G_1 over {{a_b, 赤}} {{ forbid a_b a_b }}
場 follows G_1 along t
energy ünd = (größe_1 * (場[t] == a_b)  # {MARKUP}
              + lambda * t)
"""


def model_named(name):
    return gramc.compile(ODD, "<b>&_%.gram") if name == "odd" else gramc.load(name)


def parsed(page):
    return ElementTree.fromstring(page.removeprefix("<!DOCTYPE html>"))


@pytest.mark.parametrize("name", [*KINDS, "odd"])
def test_a_page_is_well_formed_and_needs_nothing_else(name):
    page = model_named(name).explain(form="html")
    root = parsed(page)
    elements = list(root.iter())
    assert not {"script", "link", "img", "b"} & {element.tag for element in elements}
    assert not re.search(r"url\(|@import|https?:|src=", page)
    assert [f"#{s.get('id')}" for s in root.iter("section")] == [
        a.get("href") for a in root.iter("a")
    ]
    children = {"mfrac": 2, "msub": 2, "msup": 2, "munder": 2, "msubsup": 3, "munderover": 3}
    assert all(len(each) == children[each.tag] for each in elements if each.tag in children)
    assert len(list(root.iter("math"))) > 10


@pytest.mark.parametrize("name", [*KINDS, "odd"])
def test_latex_is_balanced_ascii(name):
    text = model_named(name).explain(form="latex")
    body = text.partition(r"\begin{document}")[2]
    plain = re.sub(r"\\\\|\\[{}$%#&]", "", body)
    assert text.isascii()
    assert not re.search("[%#]", plain)
    assert plain.count("{") == plain.count("}")
    assert plain.count("$") % 2 == 0
    assert plain.count(r"\left") == plain.count(r"\right")
    assert re.findall(r"\\end{(.*?)}", body).count("document") == 1


def test_users_text_stays_text():
    model = model_named("odd")
    root = parsed(model.explain(form="html"))
    assert root.find("head/title").text == "<b>&_%.gram"
    assert any(MARKUP in pre.text for pre in root.iter("pre"))
    assert r"\input" not in model.explain(form="latex")
    assert tex(r"\x{é}_%場") == r"\textbackslash{}x\{\'{e}\}\_\%\glyph{5834}"


def test_notation():
    [section] = json.loads(gramc.load("nuclei").explain(None, "energy", "json"))["sections"]
    latex = "".join(block.get("latex", "") for block in section["blocks"]).replace(" ", "")
    assert r"\sum_{i}\sum_{j=0}^{{n}_{j}-2}" in latex
    assert r"{\mu}_{{C}_{i,j}}" in latex
    assert r"[{{C}_{i,j}\neq{C}_{i,j+1}}]" in latex
    assert typeset("Σ_ij χ_ij^2").mathml.count("<mi>i</mi><mi>j</mi>") == 2


def test_json_holds_the_graph_and_the_matrices():
    model = gramc.load("hdlc")
    document = json.loads(model.explain(form="json"))
    blocks = [block for section in document["sections"] for block in section["blocks"]]
    matrices = {block["name"]: block["values"] for block in blocks if block["type"] == "matrix"}
    assert matrices["B"] == model.grammars["HDLC"].B.tolist()
    assert np.allclose(matrices["Q"], model.grammars["HDLC"].Q, rtol=1e-14)
    [graph] = (block for block in blocks if block["type"] == "graph")
    assert (len(graph["states"]), len(graph["arcs"])) == (7, 12)
    assert len(list(parsed(model.explain(form="html")).iter("polygon"))) == 12 + 1
    assert model.explain(form="latex").count(".. controls") == 12


@pytest.mark.parametrize("name", gramc.bundled())
def test_no_bundled_equation_reads_like_a_dump(name):
    model = gramc.load(name)
    views = "\n".join(model.explain(show=view) for view in ("energy", "gradient", "meanfield"))
    equations = "\n".join(line for line in views.splitlines() if not re.match(r" *\d+ \|", line))
    assert "E" in equations or name == "pet_sensitivity"  # which has lets alone
    assert not re.search(r"[-+] -|\*|Group|Where|Lookup|is observed", equations)


def test_params_and_given_fields_are_shown():
    model = gramc.load("edges")
    text = model.explain({"edge": 7.5, "C": np.zeros((4, 5), int)})
    assert "param = 7.5" in text
    assert "`i` = 4, `j` = 5" in text
    assert "One site of across" in text
    assert "One site of C" not in text


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("hdlc", "Exact lines run on hand-written kernels"),
        ("nuclei", "`map` passes messages, on hand-written kernels"),
        ("ising", "This module is emitted for the model"),
        ("pet", "are hand-written, and not emitted"),
        ("curves", "The solvers that call them are hand-written"),
    ],
)
def test_the_kernel_view_says_what_is_emitted(name, said):
    text = gramc.load(name).explain(show="kernel")
    assert said in " ".join(text.split())
    assert "def " in text


def test_views_that_do_not_apply_and_wrong_requests():
    for name in ("nuclei", "curves"):
        assert gramc.load(name).explain(show="chain") == "This file has no regular grammar."
    with pytest.raises(gramc.DataError, match=r"no view `energi`\. Did you mean `energy`"):
        gramc.load("hdlc").explain(show="energi")
    with pytest.raises(gramc.DataError, match="no form `pdf`"):
        gramc.load("hdlc").explain(form="pdf")


def test_a_cached_view_needs_no_sympy():
    gramc.load("nuclei").explain(show="energy")
    code = "import sys, gramc; gramc.load('nuclei')._repr_html_(); print('sympy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        ("field x[t] in {0, 1}\nenergy x[t]", "math"),
        ('grammar G over {0, 1} { forbid "11" }', "svg"),
    ],
)
def test_a_notebook_shows_a_model(text, tag):
    root = parsed(gramc.compile(text)._repr_html_())
    assert (root.tag, root.find(f".//{tag}") is not None) == ("div", True)
    assert all(rule.startswith(".gramc") for rule in re.findall(r"(?m)^\S.*{", root[0].text))


def test_a_notebook_shows_a_result_beside_its_data():
    labels = np.arange(64).reshape(8, 8) // 32
    result = gramc.load("nuclei").score({"N": 3 + 6 * labels, "C": labels})
    whole = Image.open(io.BytesIO(result._repr_png_()))
    alone = Image.open(io.BytesIO(pickle.loads(pickle.dumps(result))._repr_png_()))
    assert whole.format == "PNG"
    assert whole.width > 1.5 * alone.width
