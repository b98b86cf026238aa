import re

import nbformat
import pytest
from nbclient import NotebookClient

from streamrec.pipelines.cluster.progress import showing_progress


def test_a_log_shows_each_stage_at_once_and_then_the_time_left_now_and_then(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr("streamrec.pipelines.cluster.progress.monotonic", lambda: now)
    with showing_progress("here") as progress:
        progress("Reading: scan", 1, 4)
        progress("Reading: hash", 1, 4)
        for now in (0, 2, 4, 12):
            progress("Learning", 500 * now, 10_000, "events")
        progress("Fitting forests")
    lines = [" ".join(re.findall(r"[!-~]+", line)) for line in capsys.readouterr().err.splitlines()]
    assert lines == [
        "Dask dashboard: here",
        "Reading: scan 1 of 4 -:--:--",
        "Learning 0 of 10,000 events -:--:--",
        "Learning 6,000 of 10,000 events 0:00:08",
        "Fitting forests",
    ]


@pytest.mark.slow
def test_fit_in_a_notebook_links_to_the_dashboard(shop):
    shop.fit(0)
    large = "import streamrec.pipelines.fitting.learning as learning; learning._FEW_EVENTS = 0"
    cell = nbformat.v4.new_code_cell(
        f"{large}; import streamrec; _ = streamrec.fit({str(shop.config)!r}, rebuild=True)"
    )
    (cell,) = NotebookClient(nbformat.v4.new_notebook(cells=[cell]), timeout=600).execute().cells
    shown = [output.get("data", {}).get("text/html", "") for output in cell.outputs]
    assert any('<a href="http://127.0.0.1:' in each for each in shown)
    assert "Committed version 2" in shown[-1]
