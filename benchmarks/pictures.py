"""Run docs/papers.ipynb, and keep its outputs and the pictures that docs/papers.md shows.

    python -m benchmarks.pictures

A cell whose metadata names a "picture" gives docs/pictures/NAME.png. That is its plot, or for the name
"dashboard" a screenshot of Dask's dashboard after the cell, which needs Chromium.
"""

import base64
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

DOCS = Path(__file__).parents[1] / "docs"
NOTEBOOK, PICTURES = DOCS / "papers.ipynb", DOCS / "pictures"

# It runs in a process of its own, since Playwright cannot share the notebook client's event loop.
_SCREENSHOT = """
import sys
from playwright.sync_api import sync_playwright
program, address, picture = sys.argv[1:]
with sync_playwright() as playwright:
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    page = playwright.chromium.launch(executable_path=program, args=[only_loopback]).new_page()
    page.set_viewport_size({"width": 1200, "height": 620})
    page.goto(address)
    print("open", flush=True)
    input()
    page.wait_for_timeout(1500)
    page.screenshot(path=picture)
"""


def run_under_dashboard(client, cell, number, picture):
    """The task stream shows only what runs while it is open."""
    address = re.search(r"http://127\.0\.0\.1:\d+/status", nbformat.writes(client.nb))[0]
    command = [sys.executable, "-c", _SCREENSHOT, shutil.which("chromium"), address, picture]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as browser:
        browser.stdout.readline()
        client.execute_cell(cell, number)
        browser.communicate("\n")


def main():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": folder}})
        client.reset_execution_trackers()
        with client.setup_kernel():
            for number, cell in enumerate(notebook.cells):
                name = cell.metadata.get("picture")
                if name == "dashboard":
                    run_under_dashboard(client, cell, number, PICTURES / "dashboard.png")
                    continue
                client.execute_cell(cell, number)
                if name:
                    plot = next(out.data["image/png"] for out in cell.outputs if "data" in out)
                    (PICTURES / f"{name}.png").write_bytes(base64.b64decode(plot))
    for cell in notebook.cells:
        if "outputs" in cell:  # progress and warnings can name this machine's folders
            cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
    nbformat.write(notebook, NOTEBOOK)


if __name__ == "__main__":
    main()
