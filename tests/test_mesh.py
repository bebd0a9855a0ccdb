"""The whole mesh, in its own processes."""

import contextlib
import functools
import json
import os
import shutil
import signal
import socket
from collections import defaultdict

import pytest

from playmesh.config.sources import Options
from playmesh.hardware import machine
from playmesh.hardware.placement import POOLS
from playmesh.launch import supervisor, up
from playmesh.reports import report
from playmesh.store import run_config
from playmesh.store.metric_files import SnapshotReader
from playmesh.store.run import RunDirectory
from playmesh.telemetry.snapshots import add_up, is_live
from playmesh.trainer import checkpoints
from playmesh.tuning.bench import command as bench
from support import meshes
from support.meshes import QUICK, QUICK_SETTINGS, ROOT, eventually, playmesh, scrape, started
from support.plain_blob import replays

pytestmark = pytest.mark.slow

GAMES = "playmesh_selfplay_games_total"


def counted(run_dir, name=GAMES, **labels):
    return SnapshotReader(run_dir / "metrics").totals().get(name, **labels)


def test_the_procfile_under_honcho_plays_reports_and_saves(tmp_path):
    run_dir, log = tmp_path / "run", tmp_path / "log"
    environment = meshes.environment(QUICK_SETTINGS, PLAYMESH_RUN_DIR=str(run_dir))
    with started(
        "honcho", "-f", ROOT / "Procfile", "start", "-c", "selfplay=2", log=log, env=environment
    ) as honcho:
        exporter = meshes.address(run_dir, "exporter")
        eventually(lambda: scrape(exporter).get("playmesh_model_version") > 1)
        eventually(
            lambda: (
                len({name.split("-")[1] for name, *_ in RunDirectory(run_dir).chunks.listing().chunks}) == 2
            )
        )
        totals, processes = scrape(exporter), meshes.family(honcho)
        honcho.send_signal(signal.SIGINT)
        honcho.wait()
    assert totals.get("playmesh_processes", service="selfplay") == 2
    assert totals.get("playmesh_selfplay_games_per_minute") > 0
    for histogram in ("batch_size", "request_seconds", "queue_seconds", "compute_seconds"):
        assert totals.get(f"playmesh_inference_{histogram}_count") > 0
    assert not meshes.alive(processes)
    assert "Traceback" not in log.read_text() and "SIGKILL" not in log.read_text()
    games = meshes.stored_games(run_dir)
    assert len({game["id"] for game in games}) == len(games) == counted(run_dir) >= totals.get(GAMES) > 0
    assert all(map(replays, games))


def test_up_runs_what_the_procfile_lists():
    lines = (ROOT / "Procfile").read_text().splitlines()
    flags = {name: " --restart" * (name in supervisor.DISPENSABLE) for name in up.SERVICES}
    assert sorted(lines) == sorted(f"{name}: exec playmesh {name}{flags[name]}" for name in flags)


def test_up_leaves_a_summary(finished_run):
    summary = json.loads((finished_run / "summary.json").read_text())
    assert summary["games"] == len(meshes.stored_games(finished_run)) == counted(finished_run) >= 3000
    assert summary["throughput"]["mean_batch"] > 1
    assert {"search", "encode", "model", "train"} <= summary["stage_cpu_seconds"].keys()
    assert counted(finished_run, "playmesh_inference_errors_total", code="INVALID_ARGUMENT") == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP], ids=lambda n: n.name)
def test_a_signal_to_up_ends_every_service_with_all_games_saved(finished_run, tmp_path, request, number):
    run_dir = shutil.copytree(finished_run, tmp_path / "run")
    before = counted(run_dir)
    # Under nohup a child would inherit "ignore", but a handler becomes the default.
    request.addfinalizer(functools.partial(signal.signal, number, signal.getsignal(number)))
    signal.signal(number, signal.default_int_handler)
    with started("playmesh", "up", "--run-dir", run_dir, log=tmp_path / "log") as process:
        eventually(lambda: counted(run_dir) > before)
        processes = meshes.family(process)
        process.send_signal(number)
        assert process.wait() == 0 and not meshes.alive(processes)
    assert RunDirectory(run_dir).chunks.listing().games == counted(run_dir) > before
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_a_killed_run_goes_on_from_where_it_was_and_has_one_trainer(finished_run, tmp_path):
    run = RunDirectory(shutil.copytree(finished_run, tmp_path / "run"))

    def progress():
        return checkpoints.load_newest(run.checkpoints)[0]["steps"], run.models.versions("blob")[-1]

    for stop in ("kill", "terminate"):
        steps, version = progress()
        with started("playmesh", "up", "--run-dir", run.path, log=tmp_path / "log") as process:
            eventually(lambda: progress()[0] > steps and progress()[1] > version)  # noqa: B023
            if stop == "terminate":
                for command in ("up", "trainer"):
                    assert "another trainer" in playmesh(command, "--run-dir", run.path, expect=1).stderr
                process.terminate()
                assert process.wait() == 0
        assert f"resumed at step {steps}," in (tmp_path / "log").read_text()
    ids = [game["id"] for game in meshes.stored_games(run.path)]
    assert len(set(ids)) == len(ids)


def test_up_reports_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = playmesh(
            "up", "--run-dir", tmp_path, *QUICK, f"--set=exporter.address=127.0.0.1:{port}", expect=1
        )
    assert f"exporter.address: port {port} is already in use" in done.stderr


def test_up_refuses_a_gpu_that_is_not_there_before_it_makes_a_run(tmp_path):
    done = playmesh("up", "--run-dir", tmp_path, *QUICK, "--set=inference.device=cuda:99", expect=1)
    assert "cuda:99 cannot work" in done.stderr and not list(tmp_path.iterdir())


def test_a_run_remembers_settings_even_if_it_stops_before_the_trainer_starts(tmp_path):
    playmesh("up", "--run-dir", tmp_path, *QUICK, "--duration=0.1", "--set=trainer.seed=7")
    assert run_config.as_stored(tmp_path).settings.trainer.seed == 7


def test_up_stops_with_the_cause_when_a_service_fails(tmp_path):
    done = playmesh("up", "--run-dir", tmp_path, *QUICK, "--set=security.token_file=absent", expect=2)
    assert "absent" in done.stderr


@pytest.mark.skipif(machine.cores() < 2, reason="needs two cores")
def test_split_keeps_the_pools_apart_and_selfplay_spreads_over_the_inference_processes(
    finished_run, tmp_path
):
    def rows_by_process():
        live = filter(is_live, SnapshotReader(run_dir / "metrics").read().values())
        return [
            add_up([s]).get("playmesh_inference_batch_size_sum") for s in live if s["service"] == "inference"
        ]

    run_dir = shutil.copytree(finished_run, tmp_path / "run")
    settings = ["placement.mode=split", "inference.processes=2", "selfplay.processes=2"]
    settings = [f"--set={setting}" for setting in settings]
    with started("playmesh", "up", "--run-dir", run_dir, *settings, log=tmp_path / "log") as process:
        eventually(lambda: len(rows := rows_by_process()) == 2 and min(rows) > 0)
        eventually(lambda: counted(run_dir, "playmesh_processes") == 8)
        cpus = defaultdict(set)
        for service in meshes.family(process)[1:]:
            for thread in service.threads():
                with contextlib.suppress(ProcessLookupError):
                    cpus[POOLS.get(service.cmdline()[4])] |= os.sched_getaffinity(thread.id)
    assert cpus["acting"] | cpus["learning"] == cpus[None] and not cpus["acting"] & cpus["learning"]


def test_bench_measures_every_part(tmp_path):
    small = ["--set=search.simulations=4", "--set=selfplay.games=64"]
    result = json.loads(playmesh("bench", "--seconds", 0.5, "--json", *small, cwd=tmp_path).stdout)
    for key in (
        "games_per_minute",
        "evaluations_per_second",
        "mean_batch",
        "speedup_over_baseline",
        "share_of_ceiling",
    ):
        assert result[key] > 0
    assert min(result["evaluations_per_second_of"].values()) > 0
    assert (
        12 * 8 < result["evaluations_per_game"] < 13 * 20
    )  # a root and up to 3 x 4 leaves for each decision
    assert not list(tmp_path.iterdir())
    (tmp_path / "bench.json").write_text(json.dumps(result), encoding="utf-16")
    report.main(Options(), tmp_path / "bench.html", [tmp_path / "bench.json"])
    assert "times the baseline" in (tmp_path / "bench.html").read_text()


def test_bench_works_out_the_rate_of_games_that_it_cannot_wait_for(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(bench, "WARM_SECONDS", 0)
    monkeypatch.setattr(bench, "_baselines", lambda *_: {"baseline": 1})
    workload = bench._workload(Options(), tmp_path)
    bench.show(result := bench.measure(workload, 0.5))
    assert "from the evaluations in 16 games" in capsys.readouterr().out
    assert 900 < result["evaluations_per_game"] < 1300 and result["games_per_minute"] > 0


def test_a_quick_bench_gives_no_rate_of_games_before_they_end(tmp_path, capsys):
    long = ["--set=search.simulations=2000", "--set=selfplay.games=512"]
    result = json.loads(playmesh("bench", "--quick", "--seconds", 0.5, "--json", *long, cwd=tmp_path).stdout)
    assert result["games_per_minute"] is None and result["share_of_ceiling"] > 0
    bench.show(result)
    assert "too few games have ended" in capsys.readouterr().out
    (tmp_path / "bench.json").write_text(json.dumps(result))
    report.main(Options(), tmp_path / "bench.html", [tmp_path / "bench.json"])
    assert f"cores: {result['share_of_ceiling']:.0%} of the" in (tmp_path / "bench.html").read_text()
