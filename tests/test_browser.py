"""In headless Chromium: move each kind of control in a real JupyterLab, and on the web pages."""

import os
import runpy
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    """A function that runs a copy of a notebook in JupyterLab, and returns its page."""
    folder, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = os.environ | {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_DIR": str(folder / "config")}
    options = ["--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1"]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly", f"--port={port}"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=env)

    def open_notebook(name):
        notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
        notebook.cells = [
            nbformat.v4.new_code_cell(cell.source, metadata={"jupyter": {"source_hidden": True}})
            for cell in notebook.cells
            if cell.cell_type == "code"
        ] + [nbformat.v4.new_code_cell("print('all', 'done')")]
        nbformat.write(notebook, folder / f"{name}.ipynb")
        page = browser.new_page(viewport={"width": 1200, "height": 12_000})  # no scrolling needed
        page.goto(f"http://127.0.0.1:{port}/doc/tree/{name}.ipynb?token={token}")
        idle = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
        page.wait_for_function(f"{idle} == 'idle'", timeout=120_000)
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        finished = page.get_by_text("all done").or_(page.locator(ERROR))
        expect(finished.first).to_be_visible(timeout=300_000)
        return page

    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield open_notebook
    finally:
        server.terminate()
        server.wait()


ERROR = ".jp-OutputArea-output:has-text('Error')"


def cell_with(page, text):
    return page.locator(".jp-CodeCell", has=page.locator(".gtitle", has_text=text))


def assert_redraws(page, cell, action):
    """The figure in this cell gets a new title from the action, and no error appears."""
    title = cell.locator(".gtitle")  # matching two figures is an error: one must replace the other
    before = title.text_content()
    action()
    expect(title).not_to_have_text(before)
    expect(page.locator(ERROR)).to_have_count(0)


def nudge(cell):
    cell.locator(".noUi-handle").last.press("ArrowLeft")


def test_a_frame_slider_and_a_dropdown(lab, tmp_path):
    page = lab("02_basis_switch")
    cell = cell_with(page, "Test accuracy")
    rail = cell.locator(".slider-rail-touch-rect")
    assert_redraws(page, cell, lambda: rail.click(position={"x": 12, "y": 10}, force=True))
    cell = cell_with(page, "key frequencies")
    assert_redraws(page, cell, lambda: cell.locator("select").select_option(index=3))
    page.screenshot(path=tmp_path / "02.png")


def test_sliders_switches_checkboxes_and_play(lab, tmp_path):
    page = lab("05_clock_circuit")
    cell = cell_with(page, "Checkerboards")
    assert_redraws(page, cell, lambda: cell.locator(".updatemenu-button").first.click())
    cell = cell_with(page, "the model gives it")
    assert_redraws(page, cell, lambda: cell.get_by_role("button", name="addition").click())
    assert_redraws(page, cell, lambda: nudge(cell))
    cell = cell_with(page, "best wrong one")
    assert_redraws(page, cell, lambda: cell.get_by_role("checkbox").first.uncheck())
    cell = cell_with(page, "candidate c")
    assert_redraws(page, cell, lambda: cell.get_by_role("button", name="addition").click())
    assert_redraws(page, cell, lambda: cell.locator(".updatemenu-button").first.click())
    page.screenshot(path=tmp_path / "05.png")


def test_the_web_pages_draw_and_play_with_no_kernel_or_network(browser, tmp_path):
    notebooks = {path.stem: nbformat.read(path, 4) for path in sorted(NOTEBOOKS.glob("*.ipynb"))}
    runpy.run_path(NOTEBOOKS.parent / "scripts/book.py")["site"](notebooks, tmp_path)
    page, problems = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("requestfailed", lambda request: problems.append(request.url))
    for name in notebooks:
        page.goto((tmp_path / f"notebooks/{name}.html").as_uri())
        figures = page.locator(".plotly-graph-div")
        assert figures.count()
        expect(page.locator(".js-plotly-plot")).to_have_count(figures.count())
        for figure in figures.filter(has=page.locator(".slider-label")).all():
            label = figure.locator(".slider-label").first
            before = label.text_content()
            figure.locator(".updatemenu-button").first.click()
            expect(label).not_to_have_text(before)
    assert not problems
