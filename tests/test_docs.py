"""The code in the docs runs, and their links lead somewhere."""

import doctest
import re
import shlex
import shutil
import tomllib
from contextlib import chdir
from pathlib import Path

import nbclient
import nbformat
import pytest
from typer.testing import CliRunner

from streamrec import examples
from streamrec.pipelines.cli.main import app

ROOT = Path(__file__).parent.parent
TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PYTHON = ("python", "pycon")  # the second must also print what it shows
EVERYTHING = (*PYTHON, "toml", "sh")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def run(page, languages):
    """Run the blocks of some languages in the current folder, and return what their Python defined."""
    names = {}
    for language, code in (block for block in blocks(page) if block[0] in languages):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        elif language == "pycon":
            session = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            assert not doctest.DocTestRunner(verbose=False).run(session, clear_globs=False).failed
            names = session.globs
        elif language == "toml":
            Path("streamrec.toml").write_text(code)
        else:
            for line in re.findall(r"^streamrec (.*)", code, re.MULTILINE):
                result = CliRunner().invoke(app, shlex.split(line, comments=True), catch_exceptions=False)
                assert result.exit_code == 0, result.output
    return names


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The folder in which the tutorial was followed."""
    with chdir(folder := tmp_path_factory.mktemp("tutorial")):
        run(TUTORIAL, EVERYTHING)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if page != TUTORIAL], ids=lambda page: page.name)
def test_a_pages_code_runs_on_the_tutorials_shop(page, shop, tmp_path):
    with chdir(shutil.copytree(shop, tmp_path / "shop")):
        if page.name == "README.md":  # it starts from the files alone
            shutil.rmtree("shop.store")
        run(page, EVERYTHING if page.name in ("README.md", "recipes.md") else PYTHON)
        assert Path("shop.store/commits").is_dir()


@pytest.mark.slow
def test_the_notebook_on_the_papers_draws_each_of_its_plots(tmp_path):
    notebook = nbformat.read(ROOT / "docs/papers.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=900)
    plotting = [cell for cell in notebook.cells[2:] if cell.cell_type == "code" and "plt." in cell.source]
    assert len(plotting) == 6
    assert all(any("image/png" in output.get("data", {}) for output in cell.outputs) for cell in plotting)


def test_the_tutorial_shows_the_settings_that_init_writes(tmp_path):
    (shown,) = (code for language, code in blocks(TUTORIAL) if language == "toml")
    with chdir(tmp_path):
        examples.write_shop()
        CliRunner().invoke(app, ["init", "orders.csv", "--items", "products.csv"], catch_exceptions=False)
        assert tomllib.loads(Path("streamrec.toml").read_text()) == tomllib.loads(shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
