"""All the code that the documentation shows runs."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

import gdfast
from fresh_python import run_python

ROOT, PACKAGE = Path(__file__).resolve().parents[1], Path(gdfast.__file__).parent
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def containing(text, paths):
    return [path for path in sorted(paths) if text in path.read_text(encoding="utf-8")]


def named_by(folder):
    return lambda path: path.relative_to(folder).as_posix()


@pytest.mark.parametrize("path", containing(">>> ", PACKAGE.rglob("*.py")), ids=named_by(PACKAGE))
def test_docstring_examples_print_what_they_show(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    result = doctest.testmod(importlib.import_module(name.removesuffix(".__init__")))
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize(
    "page",
    containing("```python", [ROOT / "README.md", *ROOT.glob("docs/*.md")]),
    ids=named_by(ROOT),
)
def test_a_pages_code_runs_from_top_to_bottom(page, tmp_path):
    text, script = page.read_text(encoding="utf-8"), ""
    for block in PYTHON_BLOCK.finditer(text):  # padded, so that a traceback gives the page's lines
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    assert script
    (tmp_path / "page.py").write_text(script, encoding="utf-8")
    run_python("page.py", cwd=tmp_path, MPLBACKEND="Agg")


@pytest.mark.parametrize(
    "script",
    sorted({*ROOT.glob("examples/*.py")} - {ROOT / "examples/demo.py"}),
    ids=named_by(ROOT),
)
def test_an_example_runs(script, tmp_path):
    run_python(script, cwd=tmp_path, MPLBACKEND="Agg")
