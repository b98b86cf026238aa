"""The code in the docs runs, and their links lead somewhere."""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from typer.testing import CliRunner

from streamrec.pipelines.cli.main import app

ROOT = Path(__file__).parent.parent
TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def run(page, languages):
    names = {}
    for language, code in (block for block in blocks(page) if block[0] in languages):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        elif language == "toml":
            Path("streamrec.toml").write_text(code)
        else:
            for line in re.findall(r"^streamrec (.*)", code, re.MULTILINE):
                result = CliRunner().invoke(app, shlex.split(line, comments=True), catch_exceptions=False)
                assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The folder in which the tutorial was followed."""
    with chdir(folder := tmp_path_factory.mktemp("tutorial")):
        run(TUTORIAL, ("python", "toml", "sh"))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if page != TUTORIAL], ids=lambda page: page.name)
def test_a_pages_code_runs_on_the_tutorials_shop(page, shop, tmp_path):
    with chdir(shutil.copytree(shop, tmp_path / "shop")):
        if page.name == "README.md":  # it starts from the files alone
            shutil.rmtree("shop.store")
        run(page, ("python", "toml", "sh") if page.name in ("README.md", "recipes.md") else ("python",))
        assert Path("shop.store/commits").is_dir()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
