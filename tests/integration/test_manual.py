"""The manual's examples run, its links resolve, and its generated pages are current."""

import inspect
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tallybayes as tb

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.slow
@parametrize_pages
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    text = page.read_text("utf-8")
    assert set(re.findall(r"^```(\w+)", text, re.M)) <= {"python", "sh", "text"}
    namespace = {}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif "pip install" not in code and shutil.which("bash"):  # .ci/run runs the others
            result = subprocess.run(["bash", "-e", "-c", code], capture_output=True, text=True)
            assert result.returncode == 0, f"{code}\n{result.stderr}"


@parametrize_pages
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in anchors


@pytest.mark.parametrize("page_name", ["api", "commands"])
def test_generated_page_is_current(page_name):
    """If this fails, run `python docs/generate_reference.py`."""
    generator = runpy.run_path(str(ROOT / "docs/generate_reference.py"))
    expected = generator[f"generate_{page_name}_page"]()
    assert (ROOT / f"docs/{page_name}.md").read_text("utf-8") == expected


def test_reference_lists_each_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert set(re.findall(r"^### `tb\.(\w+)`", page, re.M)) == set(tb.__all__)


@pytest.mark.parametrize("name", tb.__all__)
def test_public_name_has_a_numpy_docstring(name):
    value = getattr(tb, name)
    sections = set(re.findall(r"^(\w+)\n-{3,}$", inspect.getdoc(value), re.M))
    assert "Examples" in sections
    if value is not tb.ModelFileError:
        assert "Parameters" in sections
    if inspect.isfunction(value):
        assert sections & {"Returns", "Yields"}
