"""Run the notebook sources at full size, and publish them.

python scripts/book.py site [NN ...]      web pages in build/; the checkout is not touched
python scripts/book.py refresh [NN ...]   rewrite notebooks/*.ipynb with outputs (needs Chromium)
"""

import argparse
import base64
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jupytext
import nbformat
import plotly.io as pio
from nbclient import NotebookClient
from nbformat import NotebookNode
from plotly.offline import get_plotlyjs

ROOT = Path(__file__).resolve().parents[1]
FIGURE = "application/vnd.plotly.v1+json"
WIDGET = "application/vnd.jupyter.widget-view+json"
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
WIDTH = 860  # pixels, of a figure's picture


def execute(source: Path, threads: int) -> NotebookNode:
    """A source's notebook with its outputs, less progress bars and the state of its widgets."""
    start, notebook = time.monotonic(), jupytext.read(source)
    env = {name: value for name, value in os.environ.items() if name != "DLCLOCK_PRIME"}
    env |= {"PLOTLY_RENDERER": "plotly_mimetype", "OMP_NUM_THREADS": str(threads)}
    client = NotebookClient(notebook, kernel_name="python3", record_timing=False, timeout=None)
    client.execute(env=env, cwd=ROOT / "notebooks")
    notebook.metadata = nbformat.from_dict(
        {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    )
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata.pop("lines_to_next_cell", None)
        if cell.cell_type == "code":
            cell.outputs = [o for o in cell.outputs if "\r" not in o.get("text", "").strip("\n")]
            cell.outputs = [o for o in cell.outputs if o.get("text", "-").strip()]
    for data in outputs_of(notebook, WIDGET):
        data.clear()
        data["text/markdown"] = "*This is a still. Run the notebook to get its controls.*"
    print(f"{source.stem}: {time.monotonic() - start:.0f} s", flush=True)
    return notebook


def outputs_of(notebook: NotebookNode, kind: str) -> list[dict]:
    """The data of each output that has this MIME type."""
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output.data for output in outputs if kind in output.get("data", {})]


def refresh(name: str, notebook: NotebookNode) -> None:
    """Write the notebook, with a picture of each figure for readers on GitHub."""
    figures = outputs_of(notebook, FIGURE)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{i}.png") for i in range(len(figures))]
        stills = [{key: data[FIGURE][key] for key in ("data", "layout")} for data in figures]
        heights = [still["layout"].get("height", 420) for still in stills]
        pio.write_images(stills, files, width=WIDTH, height=heights, validate=False)
        for data, file in zip(figures, files, strict=True):
            data["image/png"] = base64.b64encode(file.read_bytes()).decode()
    for cell in notebook.cells:
        if "readme-picture" in cell.metadata.get("tags", []):
            picture = base64.b64decode(cell.outputs[-1].data["image/png"])
            (ROOT / "docs/two-bases.png").write_bytes(picture)
    nbformat.write(notebook, ROOT / "notebooks" / f"{name}.ipynb")


def site(notebooks: dict[str, NotebookNode], target: Path) -> None:
    """Build the README, the docs and the notebooks into web pages that need no network."""
    with tempfile.TemporaryDirectory() as folder:
        book, pages = Path(folder, "book"), Path(folder, "pages")  # Sphinx also writes beside these
        shutil.copytree(ROOT / "docs", book / "docs")
        for part in ("notebooks", "static"):
            (book / part).mkdir()
        (book / "static/plotly.min.js").write_text(get_plotlyjs(), encoding="utf-8")
        (book / "static/wide.css").write_text("@media (min-width: 82em) {.content {width: 56em}}")
        contents = "".join(
            f"\n```{{toctree}}\n:hidden:\n:glob:\n:caption: {part.title()}\n\n{part}/*\n```\n"
            for part in ("notebooks", "docs")
        )
        readme = (ROOT / "README.md").read_text(encoding="utf-8")
        (book / "index.md").write_text(readme + contents, encoding="utf-8")
        for name, notebook in notebooks.items():
            for number, data in enumerate(outputs_of(notebook, FIGURE)):
                figure = data[FIGURE]
                data.clear()
                data["text/html"] = pio.to_html(
                    figure,
                    include_plotlyjs=False if number else "../_static/plotly.min.js",
                    full_html=False,
                    auto_play=False,
                    validate=False,
                    default_height=figure["layout"].get("height", 420),
                )
            nbformat.write(notebook, book / "notebooks" / f"{name}.ipynb")
        shutil.copy(ROOT / "scripts/sphinx_conf.py", book / "conf.py")
        sphinx = [sys.executable, "-m", "sphinx", "-q", "-d", book / "doctrees", book, pages]
        subprocess.run(sphinx, check=True)
        shutil.copytree(pages, target, dirs_exist_ok=True)
    print(f"The series is at {target / 'index.html'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("command", choices=["site", "refresh"])
    parser.add_argument("numbers", nargs="*", help="such as 02; by default, all")
    args = parser.parse_args()
    sources = sorted((ROOT / "notebooks/src").glob("[0-9]*.py"))
    sources = [s for s in sources if s.name[:2] in args.numbers or not args.numbers]
    if not sources:
        parser.error(f"no notebook is numbered {args.numbers}")
    cores = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)
    workers = min(cores, len(sources), 4)
    with ThreadPoolExecutor(workers) as pool:
        done = pool.map(lambda source: execute(source, cores // workers), sources)
        executed = zip((source.stem for source in sources), done, strict=True)
        if args.command == "site":
            site(dict(executed), ROOT / "build")
        else:
            for name, notebook in executed:
                refresh(name, notebook)
