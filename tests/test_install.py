"""streamrec as a user gets it: installed outside the checkout, beside packages named like our folders."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import streamrec
from streamrec.pipelines.cli.main import main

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


def copy_checkout(source):
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))


@pytest.mark.slow
@pytest.mark.parametrize("links", [True, False])
def test_a_wheel_is_whole_from_a_checkout_with_or_without_symbolic_links(links, tmp_path):
    copy_checkout(source := tmp_path / "source")
    for name in () if links else ("pipelines", "storage"):
        (source / "streamrec" / name).unlink()
        (source / "streamrec" / name).write_text(f"../{name}")  # as git writes a link where it may make none
    run(sys.executable, "-m", "uv", "build", folder=source)  # by way of a source archive
    packed = set(zipfile.ZipFile(next(source.glob("dist/*.whl"))).namelist())
    for folder, prefix in (("streamrec", ""), ("pipelines", "streamrec/"), ("storage", "streamrec/")):
        files = [*(ROOT / folder).rglob("*.py"), *(ROOT / folder).rglob("assets/*")]
        assert {f"{prefix}{file.relative_to(ROOT)}" for file in files} <= packed


@pytest.mark.parametrize("door", [main, lambda: streamrec.fit])
def test_an_unsupported_system_is_refused_by_name(door, monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises((SystemExit, streamrec.StreamrecError)) as refusal:
        door()
    assert "runs on Linux and macOS, and this is win32" in f"{refusal.value}{capsys.readouterr().err}"


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_runs_the_demo_a_bare_script_and_the_dashboard(origin, tmp_path):
    uv, source, work = (sys.executable, "-m", "uv"), tmp_path / "source", tmp_path / "work"
    copy_checkout(source)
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
    assert list(programs.parent.glob("lib/*/site-packages/streamrec/pipelines/serving/page/assets/page.js"))

    run(*install, f"streamrec[demo] @ {address}", folder=tmp_path)
    printed = run(programs / "streamrec", "demo", folder=work)
    for expected in ("Home page of household", "Product page of", "hot dog buns"):
        assert expected in printed
    assert "yes" in printed
