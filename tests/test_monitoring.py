"""The files in deploy/, against a real Prometheus that scrapes a real mesh."""

import contextlib
import json
import os
import re
import runpy
import shutil
import socket
import stat
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml

from playmesh.store.metric_files import SnapshotReader
from playmesh.store.run import RunDirectory
from support import meshes
from support.meshes import ROOT, eventually, playmesh, program, started

pytestmark = pytest.mark.slow

DEPLOY = ROOT / "deploy"
DASHBOARD = DEPLOY / "grafana" / "dashboards" / "playmesh.json"
PANELS = [panel for panel in json.loads(DASHBOARD.read_text())["panels"] if panel["type"] != "row"]
(RULES,) = (g["rules"] for g in yaml.safe_load((DEPLOY / "prometheus" / "rules.yml").read_text())["groups"])
GAMES = "playmesh_selfplay_games_total"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def promtool(*arguments, **options):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_saved_dashboard_is_what_the_sdk_builds_and_explains_every_panel():
    assert (
        runpy.run_path(str(DEPLOY / "grafana" / "build_dashboard.py"))["build"]() + "\n"
        == DASHBOARD.read_text()
    )
    for panel in PANELS:
        assert panel["description"].startswith("Good: ") and panel["fieldConfig"]["defaults"]["unit"]
        for target in panel["targets"]:
            assert target["expr"].count("playmesh_") == target["expr"].count('{run="$run"')


def test_the_dashboard_fits_grafanas_own_types(tmp_path):
    if not (modules := DEPLOY / "grafana" / "node_modules").exists():
        pytest.skip("@grafana/schema is not installed")
    (tmp_path / "node_modules").symlink_to(modules)
    shutil.copy(DEPLOY / "grafana" / "saved.d.ts", tmp_path / "saved.ts")

    def faults(dashboard):
        (tmp_path / "check.ts").write_text(f'export const board: import("./saved").Saved = {dashboard};')
        command = [
            program("node"),
            modules / ".bin" / "tsc",
            "--noEmit",
            "--strict",
            "--skipLibCheck",
            "check.ts",
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert faults(saved := DASHBOARD.read_text()) == ""
    assert "several" in faults(saved.replace('"mode": "multi"', '"mode": "several"'))
    assert "showLegends" in faults(saved.replace('"showLegend"', '"showLegends"'))


@pytest.mark.parametrize(
    ("engine", "starts"),
    [("28.2.2 [name=seccomp]", True), ("29.10.0 [name=rootless]", True), ("29.4.3 [name=rootless]", False)],
)
def test_the_containers_can_read_a_private_clone_and_a_docker_that_cannot_scrape_is_named(
    tmp_path, engine, starts
):
    clone = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns("node_modules"))
    subprocess.run(["chmod", "-R", "go=", clone], check=True)
    (docker := tmp_path / "docker").write_text(f'#!/bin/sh\n[ $1 = info ] && echo "{engine}" || echo "$*"\n')
    docker.chmod(0o700)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", clone / "monitor.sh"], env=environment, capture_output=True, text=True)
    assert (done.returncode == 0, "up --detach" in done.stdout, "29.5" not in done.stderr) == (starts,) * 3
    for service in yaml.safe_load((clone / "compose.yaml").read_text())["services"].values():
        for folder in (clone / mount.split(":")[0] for mount in service["volumes"] if mount.startswith(".")):
            for path in (folder, *folder.rglob("*")):
                assert bool(path.stat().st_mode & (stat.S_IXOTH if path.is_dir() else stat.S_IROTH)) == starts


def test_every_alert_has_a_unit_test_and_they_pass():
    promtool("check", "config", "prometheus.yml", cwd=DEPLOY / "prometheus")
    promtool("test", "rules", "rules_test.yml", cwd=DEPLOY / "prometheus")
    cases = yaml.safe_load((DEPLOY / "prometheus" / "rules_test.yml").read_text())["tests"]
    fired = {
        check["alertname"] for case in cases for check in case["alert_rule_test"] if "exp_alerts" in check
    }
    assert fired == {rule["alert"] for rule in RULES if "alert" in rule}


def test_the_dashboard_lists_the_live_run_first_and_then_the_latest(tmp_path):
    query = runpy.run_path(str(DEPLOY / "grafana" / "build_dashboard.py"))["NEWEST_FIRST"].replace(
        "$__range", "1h"
    )
    lives = {"a": "1x10 stale", "b": "_x20 1x10 stale", "c": "_x58 1x2", "d": "_x41 1 stale"}
    series = [{"series": f'playmesh_processes{{run="{run}"}}', "values": life} for run, life in lives.items()]
    last_seen = {"c": 3600, "b": 1800, "a": 600, "d": 1}
    samples = [{"labels": f'{{run="{run}"}}', "value": value} for run, value in last_seen.items()]
    case = {
        "input_series": series,
        "promql_expr_test": [{"expr": query, "eval_time": "60m", "exp_samples": samples}],
    }
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [{"interval": "1m", **case}]}))
    promtool("test", "rules", "test.yml", cwd=tmp_path)
    assert query.startswith("sort_desc(")


def test_the_compose_file_is_valid_and_mounts_what_exists():
    command = [program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command))["services"]
    mounts = [volume for service in services.values() for volume in service["volumes"]]
    assert all((DEPLOY / mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind")
    assert "--web.listen-address=127.0.0.1:9090" in services["prometheus"]["command"]
    assert services["grafana"]["environment"]["GF_SERVER_HTTP_ADDR"] == "127.0.0.1"


@contextlib.contextmanager
def prometheus(folder, exporter):
    """With the project's own configuration, quickened. Yields a function that calls its API."""
    shutil.copytree(DEPLOY / "prometheus", folder)
    config = folder / "prometheus.yml"
    config.write_text(config.read_text().replace("10s", "500ms").replace("127.0.0.1:8002", exporter))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def api(path, **parameters):
        with (
            contextlib.suppress(OSError),
            DIRECT.open(f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}") as answer,
        ):
            return json.load(answer)["data"]

    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]
    with started(program("prometheus"), *flags, log=folder / "log"):
        eventually(lambda: api("query", query="1"))
        yield api


def status_shows_play(run):
    status = json.loads(playmesh("status", "--run-dir", run.path, "--json").stdout)
    return status["running"] and status["mean_batch"] > 1 and status["bottleneck"]["name"] != "down"


def test_a_live_mesh_feeds_every_panel_rule_and_view_through_a_selfplay_restart(finished_run, tmp_path):
    run = RunDirectory(shutil.copytree(finished_run, tmp_path / 'a "live" run'))
    shutil.rmtree(run.path / "live")

    def service(name):
        return started("playmesh", name, "--run-dir", run.path, "--set=log.format=json", log=tmp_path / name)

    def values(query):
        found = api("query", query=query.replace("$run", "a _live_ run").replace("$__rate_interval", "1m"))
        assert found is not None, f"Prometheus refused {query}"
        return [float(series["value"][1]) for series in found["result"] if series["value"][1] != "NaN"]

    queries = [
        t["expr"] for panel in PANELS if not panel["title"].startswith("GPU") for t in panel["targets"]
    ]
    # A healthy mesh raises no alert, so each is run with a threshold that everything passes.
    for rule in RULES:
        relaxed = re.sub(r"(==|<|>) [\d.e]+", "> -Inf", rule["expr"]).replace("gpu_failed", "asked")
        queries.append(rule.get("record") or relaxed)
    with contextlib.ExitStack() as stack:
        for name in ("trainer", "inference", "agent", "arena", "exporter"):
            stack.enter_context(service(name))
        with service("selfplay"):
            exporter = meshes.address(run.path, "exporter")
            api = stack.enter_context(prometheus(tmp_path / "prometheus", exporter))
            for query in queries:
                eventually(lambda query=query: values(query), what=query)
            with DIRECT.open(f"http://{exporter}/metrics") as answer:
                promtool("check", "metrics", input=answer.read().decode())
            eventually(lambda: status_shows_play(run))  # self-play may be waiting for the trainer
            # Kill it while it holds games that it has counted and not saved.
            eventually(lambda: SnapshotReader(run.metrics).totals().get(GAMES) > run.chunks.listing().games)
        stored = run.chunks.listing().games
        eventually(lambda: values(GAMES) == [stored])
        with service("selfplay"):
            eventually(lambda: values(GAMES)[0] > stored)
        eventually(lambda: values(GAMES) == [run.chunks.listing().games])
        assert values(f"resets({GAMES}[1h])") == [0]
        headlines = [panel["targets"][0] for panel in PANELS if panel["type"] == "stat"]
        eventually(lambda: not any(values(target["expr"]) for target in headlines), what="empty headlines")
        assert len(headlines) == 5 and all(target["instant"] for target in headlines)
        eventually(lambda: values('ALERTS{alertname="PlaymeshServiceDown", service="selfplay"}'))
        assert {rule["health"] for rule in api("rules")["groups"][0]["rules"]} == {"ok"}
    events = [json.loads(line) for line in (tmp_path / "inference").read_text().splitlines()]
    assert {event["service"] for event in events} == {"inference"}
    assert json.dumps(events[0]) in run.log_file.read_text()
