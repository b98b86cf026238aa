"""The files in deploy/ are checked by their own tools, and their commands are run as plain processes."""

import json
import re
import shlex
import shutil
import subprocess
import tomllib
from collections import defaultdict
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml
from dask.utils import parse_bytes

from tests.processes import free_port, until
from tests.serving.shop import get, metric, url_of, wait_until_ready, write_orders, write_shop

pytestmark = pytest.mark.slow

DEPLOY = Path(__file__).parents[2] / "deploy"
KEY = "made-up-for-this-test"


class Here:
    """Turns a deployment's text into this machine's: loopback, free ports, and the test's own shop."""

    def __init__(self, shop):
        self.shop, self.ports = shop, defaultdict(free_port)

    def __call__(self, text):
        text = re.sub(r"\b(8000|878[67]|8790|9464)\b", lambda port: str(self.ports[port[0]]), text)
        text = re.sub(r"0\.0\.0\.0|\$\(POD_IP\)|(?<=//)scheduler", "127.0.0.1", text)
        return re.sub(r"^(/srv)?/shop", str(self.shop), text)


def compose_config(programs, **variables):
    command = ("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json")
    return programs(*command, SHOP="/shop", **variables)


def kustomized(folder):
    copy = shutil.copytree(DEPLOY / "kubernetes", folder / "kubernetes")
    (copy / "streamrec.toml").touch()
    (copy / "secrets.env").write_text(f"STREAMREC_API_KEY={KEY}\n")
    return list(yaml.safe_load_all(subprocess.check_output(["kustomize", "build", copy])))


def pods(resources):
    deployments = [resource for resource in resources if resource["kind"] == "Deployment"]
    return {each["metadata"]["name"]: each["spec"]["template"]["spec"] for each in deployments}


def test_compose_has_no_default_key(programs):
    refused = compose_config(programs)
    assert refused.wait() != 0
    assert "STREAMREC_API_KEY" in refused.output


@pytest.mark.parametrize(("variables", "gigabytes"), [({}, 4), ({"WORKER_MEMORY": "16g"}, 16)])
def test_compose_states_each_workers_memory_to_dask_and_to_docker(programs, variables, gigabytes):
    config = compose_config(programs, STREAMREC_API_KEY=KEY, **variables).succeeds()
    worker = json.loads(config)["services"]["worker"]
    limit = worker["command"][worker["command"].index("--memory-limit") + 1]
    assert (parse_bytes(limit), int(worker["mem_limit"])) == (gigabytes * 10**9, gigabytes * 2**30)


def test_compose_passes_the_databases_password_and_keeps_temporary_files_on_disk(programs):
    config = compose_config(programs, STREAMREC_API_KEY=KEY, PGPASSWORD="made-up").succeeds()
    for service in map(json.loads(config)["services"].get, ("worker", "watcher")):
        assert service["environment"]["PGPASSWORD"] == "made-up" and "tmpfs" not in service
        assert {volume["target"]: volume["type"] for volume in service["volumes"]}["/tmp"] == "volume"


def test_the_image_has_the_extras_for_every_source():
    extras = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    installed = re.search(r"/opt/source\[(.*)\]", (DEPLOY / "Dockerfile").read_text())[1].split(",")
    assert set(installed) == extras.keys() - {"demo", "test", "lint", "bench"}


def test_compose_commands_learn_and_serve(programs, tmp_path):
    services = json.loads(compose_config(programs, STREAMREC_API_KEY=KEY).succeeds())["services"]
    published = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in published} == {"127.0.0.1"}
    assert 8786 not in [port["target"] for port in published]

    here, started = Here(write_shop(tmp_path / "shop").parent), []
    for name, service in services.items():
        for _ in range(service.get("deploy", {}).get("replicas", 1)):
            variables = {key: value for key, value in service.get("environment", {}).items() if value}
            started.append(programs(*map(here, service["command"]), folder=tmp_path / name, **variables))
    api, key = here("http://127.0.0.1:8000"), {"Authorization": f"Bearer {KEY}"}
    wait_until_ready(api, replicas=2)
    programs(*map(here, services["api"]["healthcheck"]["test"][1:])).succeeds()

    def guest():
        answer = httpx.post(f"{api}/v1/recommend", json={"user": "new"}, headers=key, trust_env=False)
        return answer.json()["guest"]

    assert guest()
    event = {"customer": "new", "product": "p1", "time": "2024-01-02T10:00:00"}
    httpx.post(f"{api}/v1/events", json={"events": [event]}, headers=key, trust_env=False).raise_for_status()
    until(lambda: not guest())

    exposed = get(f"{api}/metrics", headers=key).text + get(here("http://127.0.0.1:9464/metrics")).text
    for name, labels in re.findall(r"(streamrec_\w+)(?:\{(.*?)\})?", (DEPLOY / "alerts.yaml").read_text()):
        assert re.search(rf"^{name}\b.*{labels}", exposed, re.MULTILINE), name
    assert {address for program in started for address, _ in program.listening()} == {"127.0.0.1"}


def test_kubernetes_manifests_pass_the_schema_and_are_confined(tmp_path):
    resources = kustomized(tmp_path)
    for resource in resources:
        kubernetes_validate.validate(resource, kubernetes_validate.utils.latest_version(), strict=True)
    assert {"Secret", "NetworkPolicy"} <= {resource["kind"] for resource in resources}
    for pod in pods(resources).values():
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["containers"][0]["resources"]["limits"].keys() == {"cpu", "memory"}


def test_kubernetes_commands_pass_their_probes(programs, tmp_path):
    here = Here(write_shop(tmp_path / "shop").parent)
    containers = {name: pod["containers"][0] for name, pod in pods(kustomized(tmp_path)).items()}
    for name, container in containers.items():
        programs(*map(here, container["command"]), folder=tmp_path / name, STREAMREC_API_KEY=KEY)
    for container in containers.values():
        for probe in (container["livenessProbe"], container["readinessProbe"]):
            url = here("http://127.0.0.1:{port}{path}".format(**probe["httpGet"]))
            until(lambda url=url: (response := get(url)) and response.status_code == 200, 300)


def test_systemd_units_command_learns_and_serves_on_loopback(programs, tmp_path):
    here = Here(write_shop(tmp_path / "shop").parent)
    line = re.search(r"^ExecStart=/opt/streamrec/bin/(.*)", (DEPLOY / "streamrec.service").read_text(), re.M)
    server = programs(*map(here, shlex.split(line[1])), "--port", 0)
    url = url_of(server)
    write_orders(here.shop, day=1)
    until(lambda: metric(get(f"{url}/metrics").text, 'streamrec_store_rows{fate="events"}') == 1800)
    assert metric(get(f"{url}/metrics").text, "streamrec_watch_lag_seconds") >= 0
    assert {address for address, _ in server.listening()} == {"127.0.0.1"}
    server.terminate()
    server.succeeds()
