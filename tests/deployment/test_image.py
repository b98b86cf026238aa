"""The Dockerfile's steps, run without Docker: its /opt is a temporary folder, its Python is this one."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.serving.shop import get, url_of, write_shop

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def copy_context(source):
    source.mkdir(parents=True)
    for name in re.findall(r"^!(.+)", (ROOT / "deploy/Dockerfile.dockerignore").read_text(), re.M):
        subprocess.run(["cp", "-a", "--parents", name, source], cwd=ROOT, check=True)


def build(programs, opt):
    """Follow the Dockerfile, and return the environment that it sets."""
    text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "").replace("/opt/", f"{opt}/")
    variables = {"PYTHONPATH": ""}
    for instruction, rest in re.findall(r"^(ENV|COPY|RUN|USER) (.*)", text, re.M):
        if instruction == "ENV":
            rest = rest.replace("$PATH", f"{Path(sys.executable).parent}:{os.defpath}")
            variables |= dict(pair.split("=") for pair in shlex.split(rest.replace("$CPU", "generic")))
        elif instruction == "COPY":
            copy_context(Path(rest.split()[1]))
        elif instruction == "RUN":
            programs("/bin/sh", "-c", rest, **variables).succeeds(1200)
        else:
            assert not rest.startswith(("0", "root"))
    shutil.rmtree(opt / "source")
    return variables


def test_image_works_read_only_and_without_a_home_with_or_without_its_kernels(programs, tmp_path):
    variables = build(programs, tmp_path / "opt")
    subprocess.run(["chmod", "-R", "a-w", tmp_path / "opt"], check=True)
    # Permissions bind root only once it gives up its right to override them.
    confined = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    variables |= {"HOME": tmp_path / "opt/home", "XDG_CACHE_HOME": "", "NUMBA_DEBUG_CACHE": 1}
    assert programs(*confined, "touch", tmp_path / "opt/streamrec/file").wait() != 0

    programs("python", "-c", "import adbc_driver_postgresql, deltalake, sqlite3", **variables).succeeds()
    config = write_shop(tmp_path / "shop")
    assert "data loaded" in programs(*confined, "streamrec", "fit", config, **variables).succeeds()
    server = programs(*confined, "streamrec", "serve", config, "--port", 0, **variables)
    assert get(f"{url_of(server)}/assets/page.js").status_code == 200
    server.terminate()
    server.succeeds()

    del variables["STREAMREC_CACHE"]
    listed = programs(
        *confined, "streamrec", "recommend", config.parent / "shop.store", "--json", **variables
    )
    assert '"items": ["p' in listed.succeeds()
    subprocess.run(["chmod", "-R", "u+w", tmp_path / "opt"], check=True)
