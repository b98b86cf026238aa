import nbformat
import pytest
from nbclient import NotebookClient

from streamrec.pipelines.cluster.progress import Progress


def test_progress_shows_each_stage_at_once_and_then_a_rate_now_and_then(monkeypatch):
    lines, seconds = [], iter([0, 1, 2, 4, 12, 13])
    monkeypatch.setattr("streamrec.pipelines.cluster.progress.monotonic", lambda: next(seconds))
    progress = Progress(lines.append, interval=10)
    progress("Reading: scan", 1, 4)
    progress("Reading: hash", 1, 4)
    for done in (0, 5000, 5000):
        progress("Learning", done, 10_000, "events")
    progress("Fitting forests")
    assert lines == [
        "Reading: scan [#####---------------] 1 of 4",
        "Learning [--------------------] 0 of 10,000 events",
        "Learning [##########----------] 5,000 of 10,000 events, 2,500 a second",
        "Fitting forests",
    ]


@pytest.mark.slow
def test_fit_in_a_notebook_links_to_the_dashboard(shop):
    shop.fit(0)
    cell = nbformat.v4.new_code_cell(
        f"import streamrec; _ = streamrec.fit({str(shop.config)!r}, rebuild=True)"
    )
    (cell,) = NotebookClient(nbformat.v4.new_notebook(cells=[cell]), timeout=600).execute().cells
    shown = [output.get("data", {}).get("text/html", "") for output in cell.outputs]
    assert '<a href="http://127.0.0.1:' in shown[0]
    assert "Committed version 2" in shown[-1]
