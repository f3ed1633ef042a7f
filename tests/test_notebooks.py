import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def kinds_of_output(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return {kind for output in outputs for kind in output.get("data", [output.output_type])}


@pytest.mark.parametrize(
    "path",
    [NOTEBOOKS[0], *[pytest.param(path, marks=pytest.mark.slow) for path in NOTEBOOKS[1:]]],
    ids=lambda path: path.stem,
)
def test_it_runs_on_a_small_budget(path, monkeypatch):
    monkeypatch.setenv("VECMARL_QUICK", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    assert {"image/png", "image/gif"} <= kinds_of_output(notebook)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_is_stored_small_and_with_its_outputs(path):
    kinds = kinds_of_output(nbformat.read(path, 4))
    assert {"image/png", "image/gif"} <= kinds and "error" not in kinds
    assert path.stat().st_size < 1_000_000
