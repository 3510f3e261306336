"""HTML, Word and LaTeX output with markup in the names, checked with the programs that open it."""

import html
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import docx
import numpy as np
import polars as pl
import pytest

import tallybayes as tb
from tallybayes.i18n.catalog import load_domain
from tallybayes.jobs import fit_dataset, read_dataset, select_trainer
from tallybayes.reporting.document import Formula, ReportTable
from tallybayes.reporting.formulas import ModelFormulas
from tallybayes.reporting.renderers.equations import render_mathml, render_omml
from tallybayes.reporting.renderers.layout import make_header_breakable, sanitize_text

TARGET = "<b>类别"
FEATURES = ("$x_1$", "50%", r"\input{x}", "[a]--b&c#~^", "<script>1</script>")
NAMES = (TARGET, *FEATURES)
LABELS = (r"\end{document}", "</td>$")

# It loads the report at the width of a phone, and puts its measurements into the title.
PROBE_PAGE = """<!DOCTYPE html><iframe src="report.html" width="375" height="600" onload="
  const page = this.contentDocument, selectAll = name => [...page.querySelectorAll(name)];
  const images = selectAll('img'), fractions = selectAll('mfrac');
  document.title = [
    page.documentElement.scrollWidth <= 375,
    images.length > 0 && images.every(image => image.naturalWidth > 0),
    fractions.length > 0 && fractions.every(node => node.getBoundingClientRect().height > 20),
    selectAll('script').length == 0, selectAll('h2').length].join();
  document.body.textContent = page.body.innerText;
"></iframe>"""
CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--allow-file-access-from-files",
    "--dump-dom",
)


@pytest.fixture(params=["en", "zh"])
def report_directory(request, tmp_path, stub_figures):
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    frame = pl.DataFrame({name: rng.normal(y) for name in FEATURES}).with_columns(
        pl.Series("喆 Ж\x07\U0001f9c0", rng.choice(NAMES, 60)),
        pl.Series(TARGET, np.array(LABELS)[y]),
    )
    data = frame.write_csv().encode()
    tb.report(data, TARGET, tmp_path, model="mixed", compare="none", lang=request.param)
    return tmp_path


def find_program_or_skip(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def run_program(name, *arguments, cwd=None):
    command = [find_program_or_skip(name), *arguments]
    process = subprocess.run(command, capture_output=True, timeout=120, cwd=cwd)
    assert process.returncode == 0, (process.stdout[-2000:], process.stderr[-2000:])
    return process.stdout.decode(errors="replace")


@pytest.mark.parametrize("report_directory", ["zh"], indirect=True)
def test_html_renders_in_chromium_at_phone_width(report_directory):
    probe_path = report_directory / "probe.html"
    probe_path.write_text(PROBE_PAGE)
    flags = [*CHROMIUM_FLAGS, f"--user-data-dir={report_directory / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    page = run_program("chromium", *flags, probe_path.as_uri())
    assert "<title>true,true,true,true,5</title>" in page
    assert all(name in html.unescape(page) for name in NAMES)


def test_docx_has_native_tables_and_equations(report_directory):
    word_file = docx.Document(report_directory / "report.docx")
    cells = {cell.text for table in word_file.tables for row in table.rows for cell in row.cells}
    assert {*FEATURES, *LABELS} <= cells
    assert TARGET in word_file.paragraphs[0].text
    assert len(word_file.inline_shapes) == 1
    assert word_file.element.xpath("//m:oMathPara//m:f")
    assert word_file.element.xpath("//m:nary/m:e/m:r")


def test_latex_escapes_user_text(report_directory):
    source = (report_directory / "report.tex").read_text("utf-8")
    assert r"\input" not in source
    assert source.count(r"\end{document}") == 1
    assert r"\$x\_1\$" in source
    assert r"50\%" in source


def test_xelatex_compiles_without_missing_glyphs_or_overfull_boxes(report_directory):
    lookup = subprocess.run([find_program_or_skip("kpsewhich"), "ctex.sty"], capture_output=True)
    if lookup.returncode:
        pytest.skip("ctex is not installed")
    run_program("xelatex", "-halt-on-error", "-no-shell-escape", "report.tex", cwd=report_directory)
    log = (report_directory / "report.log").read_text("utf-8", "replace")
    assert not re.findall(r"Missing character.*|Overfull \\hbox.*", log)
    text = "".join(run_program("pdftotext", "report.pdf", "-", cwd=report_directory).split())
    assert [name for name in (*NAMES, "喆Ж", "[1F9C0]") if name not in text] == []


def collect_formula_specs():
    """Return the formulas of models that, together, have each family and each type of score."""
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    common = rng.normal(size=600)
    frame = pl.DataFrame(
        {
            "a": np.exp(common),
            "b": np.exp(common + rng.normal(y * 0.3, 0.2)),
            "c": np.exp(rng.normal(y)),
            "count": rng.poisson(1 + y),
            "flag": (rng.random(600) < 0.2 + 0.5 * y).astype(int),
            "text": [" ".join(f"w{rank}" for rank in rng.integers(9, size=6) + k) for k in y],
            "category": [f"c{code}" for code in rng.integers(3, size=600) + y],
            "y": y,
        }
    )
    other_kinds = {"count": "poisson", "flag": "bernoulli", "text": "text"}
    configurations = [
        ("mixed", {"a": "log", "b": "box-cox", "c": "yeo-johnson"} | other_kinds, {}),
        ("mixed", {"a": "quantile", "b": "kde", "c": "mdl"}, {"prior_alpha": 1}),
        ("mixed", {}, {"class_prior": [0.5, 0.5], "calibrate": "temperature"}),
        ("tan", {}, {}),
        ("aode", {}, {}),
        ("auto", {"text": "text"}, {}),
    ]
    models = []
    for name, kinds, params in configurations:
        dataset = read_dataset(frame.write_csv().encode(), "y", kinds=kinds)
        models.append(fit_dataset(dataset, select_trainer(dataset, name, params)))
    texts = read_dataset(frame.select("text", "y").write_csv().encode(), "y")
    models.append(fit_dataset(texts, select_trainer(texts, "complement", {"weighting": "tfidf"})))
    return [spec for model in models for spec in ModelFormulas.from_model(model).to_list()]


def extract_letters(xml):
    text = "".join(ElementTree.fromstring(xml).itertext()).replace("ˆ", "")
    return sorted(filter(str.isalnum, text))


def test_each_formula_has_catalog_entries_and_equal_mathml_and_omml():
    templates = load_domain("en", "report")
    specs = collect_formula_specs()
    formula_keys = {key for key in templates if key.startswith("report.formula.")}
    symbol_keys = {key for key in templates if key.startswith("report.symbol.")}
    assert {f"report.formula.{spec.key}" for spec in specs} == formula_keys
    assert {f"report.symbol.{key}" for spec in specs for key in spec.symbols} == symbol_keys

    sources = [source for template in templates.values() for source in template.split("$")[1::2]]
    for spec in specs:
        sources += [*spec.symbols.values(), *spec.equations]
    for formula in map(Formula, sources):
        letters = extract_letters(render_mathml(formula))
        assert letters, formula
        assert extract_letters(f'<r xmlns:m="m" xmlns:w="w">{render_omml(formula)}</r>') == letters


def test_mathml_of_fraction_with_scripts():
    assert render_mathml(Formula(r"\frac{a_k^2}{2}")) == (
        "<mrow><mfrac><mrow><msubsup><mi>a</mi><mi>k</mi><mn>2</mn></msubsup></mrow>"
        "<mrow><mn>2</mn></mrow></mfrac></mrow>"
    )


def test_long_header_gets_break_opportunities():
    table = ReportTable("", ["talk.religion.misc", "sci.med"], [["1", "2"]])
    header = [sanitize_text(title) for title in make_header_breakable(table)]
    assert header == ["talk.\u200breligion.\u200bmisc", "sci.med"]
