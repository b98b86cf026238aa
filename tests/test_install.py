"""streamrec as a user gets it: installed outside the checkout, beside packages named like our folders."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

SCRIPT = """
import urllib.request
import pandas as pd
import pipelines, storage
import streamrec
from streamrec.pipelines.cluster.connection import connect

assert pipelines.MINE and storage.MINE and "site-packages" in streamrec.__file__
events = pd.DataFrame({"user": ["a", "b", "c"], "item": ["x", "x", "y"], "time": ["2024-01-01"] * 3})
settings = {"store": "shop.store", "events": {name: name for name in events}}
print(sorted(streamrec.fit(settings, events=events).recommend("a").items))
with connect() as client:
    print(urllib.request.urlopen(client.dashboard_link).read().decode())
"""


def run(*words, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ran = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_runs_the_demo_a_bare_script_and_the_dashboard(origin, tmp_path):
    uv, source, work = (sys.executable, "-m", "uv"), tmp_path / "source", tmp_path / "work"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    if origin == "wheel":
        run(*uv, "build", "--wheel", folder=source)
        address = next(source.glob("dist/*.whl")).as_uri()
    else:
        for words in (
            "init",
            "add .",
            "-c user.name=streamrec -c user.email=streamrec@localhost commit -m source",
        ):
            run("git", *words.split(), folder=source)
        address = f"git+{source.as_uri()}"
    for package in ("pipelines", "storage"):
        (work / package).mkdir(parents=True)
        (work / package / "__init__.py").write_text("MINE = True")
    (work / "script.py").write_text(SCRIPT)
    programs = tmp_path / "venv/bin"
    install = (*uv, "pip", "install", "--python", programs / "python", "-c", ROOT / "constraints.txt")
    run(*uv, "venv", "--python", sys.executable, programs.parent, folder=tmp_path)

    run(*install, f"streamrec @ {address}", folder=tmp_path)
    printed = run(programs / "python", "script.py", folder=work)
    assert "['x', 'y']" in printed
    assert "Bokeh.embed" in printed
    assert list(programs.parent.glob("lib/*/site-packages/streamrec/py.typed"))
    assert list(programs.parent.glob("lib/*/site-packages/streamrec/pipelines/serving/assets/page.js"))

    run(*install, f"streamrec[demo] @ {address}", folder=tmp_path)
    printed = run(programs / "streamrec", "demo", folder=work)
    assert "Top ten for household" in printed
    assert "yes" in printed
