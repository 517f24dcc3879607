"""The course's notebooks run. Their own assertions hold playout to the numbers that they work out by hand."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "examples").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "Commit notebooks without their outputs."

    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    for cell in cells:
        if "po.plot(" in cell.source or "plt." in cell.source:
            assert any("image/png" in output.get("data", {}) for output in cell.outputs), cell.source
        assert not any("Warning" in output.get("text", "") for output in cell.outputs), cell.outputs
