"""The examples of the README and the manual run, and their links lead somewhere."""

import importlib
import re
import runpy
import subprocess
import sys

import pytest
from matplotlib import pyplot

from tests.helpers import ROOT
from vecmarl import registry

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# Its examples need a game.
NOT_RUN = ("games.md",)
# One shows a fresh start, and the other starts Ray. For the rest, importing would take longest.
RUN_ALONE = ("README.md", "scaling.md")


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (page.name == "scaling.md"))
        for page in PAGES
        if examples(page) and page.name not in NOT_RUN
    ],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "examples"))
    (tmp_path / "page.py").write_text("\n".join(examples(page)))
    monkeypatch.chdir(tmp_path)
    if page.name in RUN_ALONE:
        subprocess.run([sys.executable, "page.py"], check=True)
    else:
        monkeypatch.setattr(registry, "_registered", dict(registry._registered))
        runpy.run_path("page.py", run_name="__main__")
        pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", lambda code: "code", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_simulator_page_quotes_the_example_as_it_is():
    page, example = ROOT / "docs" / "simulator.md", ROOT / "examples" / "predator_prey.py"
    quotes = re.findall(r"^```py\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    assert quotes and all(quote in example.read_text() for quote in quotes)


def test_the_reference_has_every_exported_name():
    sections = re.split(r"^## `(.*)`$", (ROOT / "docs" / "api.md").read_text(), flags=re.MULTILINE)
    for module, text in zip(sections[1::2], sections[2::2]):
        names = getattr(importlib.import_module(module), "__all__", ())
        assert [name for name in names if not re.search(rf"`{name}\b", text)] == []
