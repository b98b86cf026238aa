"""Each alert fires when its fault lasts, and never in good health. Prometheus's own `promtool` judges."""

import re
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.slow

ALERTS = Path(__file__).parents[2] / "deploy/alerts.yaml"

# A sample a minute, in promtool's notation: "start+step x times", and "_" for none.
HEALTHY = {
    "watch_lag_seconds": "1x30",
    "watch_problems": "0x5 1x5 0x20",
    "watch_messages_lost_total": "0x30",
    'watch_rows_total{fate="events"}': "0+1000x30",
    'watch_rows_total{fate="rejected"}': "0+5x30",
    'inbox_rows_total{fate="accepted"}': "0+1000x30",
    'inbox_rows_total{fate="rejected"}': "0+5x30",
    "watch_quality_drift": "0x30",
    "replicas_ready": "2x5 1 2x25",
    "replicas_wanted": "2x30",
    "replica_failures_total": "0x5 1x25",
    "replicas_stale": "0x5 1 0x25",
    "shelves_refused": "0x5 1 0x25",
}
FAULTS = [
    ({}, []),
    ({"watch_lag_seconds": "0+60x30"}, ["Lagging"]),
    ({"watch_lag_seconds": "1x5"}, ["WatcherMissing"]),
    ({"watch_problems": "1x30"}, ["WatcherHasProblems"]),
    ({"watch_messages_lost_total": "0x10 7x20"}, ["MessagesLost"]),
    ({"watch_messages_lost_total": "_x10 7x20"}, ["MessagesLost"]),
    ({'watch_rows_total{fate="rejected"}': "0+20x30"}, ["RejectingRows"]),
    ({'inbox_rows_total{fate="rejected"}': "0+20x30"}, ["RejectingPostedRows"]),
    ({"watch_quality_drift": "0x20 1x10"}, ["QualityFell"]),
    ({"replicas_ready": "2x5"}, ["NotServing"]),
    ({"replicas_ready": "2x26 0x3"}, ["NotServing"]),
    ({"replicas_ready": "2x5 1x25"}, ["ReplicaMissing"]),
    ({"replica_failures_total": "0+1x30"}, ["ReplicasFailing"]),
    ({"replicas_stale": "0x5 1x25"}, ["ReplicaStale"]),
    ({"shelves_refused": "0x5 1x25"}, ["ShelvesRefused"]),
]


def test_every_alert_has_a_case():
    named = re.findall(r"alert: Streamrec(\w+)", ALERTS.read_text())
    assert set(named) == {name for _, names in FAULTS for name in names}


@pytest.mark.parametrize(("fault", "firing"), FAULTS, ids=[" ".join(names) or "none" for _, names in FAULTS])
def test_a_fault_fires_its_alert_and_no_other(programs, tmp_path, fault, firing):
    series = [{"series": f"streamrec_{name}", "values": values} for name, values in (HEALTHY | fault).items()]
    check = {
        "expr": 'count by (alertname) (max_over_time(ALERTS{alertstate="firing"}[30m]))',
        "eval_time": "30m",
        "exp_samples": [{"labels": f'{{alertname="Streamrec{name}"}}', "value": 1} for name in firing],
    }
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [case]}))
    programs("promtool", "test", "rules", "test.yaml").succeeds()
