"""The committed notebooks match their sources and are fit to publish. nbmake runs them."""

import re
from pathlib import Path

import jupytext
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
NAMES = sorted({path.stem for path in [*FOLDER.glob("*.ipynb"), *FOLDER.glob("src/*.py")]})
pytestmark = pytest.mark.parametrize("name", NAMES)


def cells(path):
    return [(cell.cell_type, cell.source) for cell in jupytext.read(path).cells]


def test_the_notebook_matches_its_source(name):
    assert cells(FOLDER / f"{name}.ipynb") == cells(FOLDER / f"src/{name}.py"), "make notebooks"


def test_the_outputs_are_fit_for_github(name):
    path = FOLDER / f"{name}.ipynb"
    outputs = [output for cell in jupytext.read(path).cells for output in cell.get("outputs", [])]
    figures = [o.data for o in outputs if "application/vnd.plotly.v1+json" in o.get("data", {})]
    assert figures and all("image/png" in data for data in figures)
    assert path.stat().st_size <= 3e6
    text = "".join(o.get("text", "") + o.get("data", {}).get("text/plain", "") for o in outputs)
    assert not re.search(r"site-packages|/(home|root|tmp|Users)/|[A-Z]:\\", text)
    assert not any(o.get("name") == "stderr" or o.output_type == "error" for o in outputs)


def test_links_lead_somewhere(name):
    text = (FOLDER / f"src/{name}.py").read_text(encoding="utf-8")
    links = re.findall(r"\]\(([\w./-]+\.(?:ipynb|md))", text)
    assert links and all((FOLDER / link).exists() for link in links)


def test_a_missing_package_is_explained_in_one_line(name, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    first = next(source for kind, source in cells(FOLDER / f"src/{name}.py") if kind == "code")
    with pytest.raises(ModuleNotFoundError, match=r"^[^\n]*pip install[^\n]*$"):
        exec(first, {})
