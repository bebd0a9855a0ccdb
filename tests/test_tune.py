"""`tune`, `doctor`, and the naming of bottlenecks."""

import json
import shutil
import socket

import pytest

from playmesh.config import resolve
from playmesh.config.sources import Options
from playmesh.hardware import gpus
from playmesh.reports import page, results
from playmesh.telemetry.activity import Activity, bottleneck, quantile
from playmesh.tuning.doctor import device_checks
from playmesh.tuning.tune import model_sweep, printing
from playmesh.tuning.tune.command import Tuning, surely_best
from playmesh.tuning.tune.hill_climb import HillClimb
from playmesh.tuning.workload import Workload, asked_for
from support.cards import card, hardware, install_nvml
from support.meshes import QUICK, playmesh

pytestmark = pytest.mark.slow


def test_the_knee_and_the_crossing():
    cpu, gpu = {1: 10, 16: 80, 64: 95, 256: 100, 1024: 60}, {1: 12, 16: 50, 64: 90, 256: 300, 1024: 900}
    assert model_sweep.knee(cpu) == 64
    assert model_sweep.crossing(cpu, gpu) == 256
    assert model_sweep.crossing(cpu, {1024: 70}) is None  # the CPU would run it as four batches
    assert [model_sweep.verdict(256, rows)[-4:] for rows in (100, 300)] == ["CPU.", "GPU."]


def test_scaling_stops_where_it_flattens_and_keeps_the_smaller_of_equals():
    climb = HillClimb(lambda values: {1: 100, 2: 180, 4: 185}[values["n"]], {"n": 1})
    steps = climb.scale(16, lambda count: {"n": count})
    assert [(s["count"], s["efficiency"]) for s in steps] == [(1, None), (2, 0.9), (4, 185 / 360)]
    assert climb.best == {"n": 2} and len(climb.trials) == 3


def test_the_climb_ignores_noise_and_settings_that_fail():
    climb = HillClimb(lambda values: {1: 100, 2: 103, 3: None, 4: 150}[values["n"]], {"n": 1})
    assert [trial["value"] for trial in climb.vary("n", [2, 3])] == [2] and climb.best == {"n": 1}
    climb.vary("n", [4])
    assert climb.best == {"n": 4}


@pytest.mark.parametrize(
    ("yours", "defaults", "tuned", "written"),
    [
        ([100, 100, 100], [100, 100, 100], [104, 103, 104], "yours"),
        ([100, 100, 100], [100, 100, 100], [130, 85, 115], "yours"),
        ([100, 60, 100], [100, 60, 100], [108, 65, 107], "tuned"),  # the machine slowed down for a while
        ([50, 50, 50], [100, 100, 100], [103, 99, 104], "defaults"),
        ([], [100, 100, 100], [90, 90, 90], "defaults"),  # yours could not start
    ],
)
def test_a_change_must_win_every_turn_and_by_more_than_noise(yours, defaults, tuned, written):
    assert surely_best({"yours": yours, "defaults": defaults, "tuned": tuned}) == written


def test_tune_mends_bad_settings_and_keeps_the_users_others(tmp_path, capsys):
    bad = ["--set=inference.max_wait_ms=200", "--set=selfplay.games=2", "--set=search.simulations=2"]
    result = json.loads(playmesh("tune", "--seconds=10", "--json", *bad, cwd=tmp_path).stdout)
    assert [path.name for path in tmp_path.iterdir()] == ["tuned.toml"]
    settings = resolve.without_run(Options(config=tmp_path / "tuned.toml"))
    assert (settings.inference.max_wait_ms, settings.search.simulations) == (0, 2)
    assert settings.slurm.cores == result["request"]["cores"]
    assert result["comparison"]["tuned"] > result["comparison"]["yours"]
    precisions = result["devices"]["cpu"]["precisions"]
    assert precisions["fp32"]["same_move"] > 0.999 > precisions["int8"]["same_move"] > 0.5
    printing.show(result | {"run_dir": "my run"})
    (tmp_path / "tune.json").write_text(json.dumps(result))
    assert all(page.image_of(chart) for chart in results.section(tmp_path / "tune.json").charts[:3])
    text = capsys.readouterr().out
    assert "For 1,000,000 games, ask for" in text and "up --run-dir 'my run' --config tuned.toml" in text


@pytest.mark.parametrize(
    ("given", "games", "is_written"),
    [([], "auto", False), ([], 8192, False), ([], 512, True), (["selfplay.games=2"], "auto", True)],
)
def test_tune_leaves_the_default_number_of_games_free_to_grow(tmp_path, given, games, is_written):
    asked = asked_for(Options(assignments=given), tmp_path / "none")
    tuning = Tuning(Workload(asked.settings.flat(), b"", asked), 10, 0, print)
    written = tuning.worth_writing({"selfplay.games": games, "inference.threads": 1})
    assert written == {"inference.threads": 1} | ({"selfplay.games": games} if is_written else {})


def test_tune_overwrites_no_file_but_its_own(tmp_path):
    (tmp_path / "mine.toml").write_text("[search]")
    assert "not from playmesh tune" in playmesh("tune", "--out", tmp_path / "mine.toml", expect=2).stderr


IDLE = Activity(*[0.0] * 15, None, {}, {}, {}, {"inference": 1, "selfplay": 2}, {})._replace(
    evaluations_per_second=1
)


@pytest.mark.parametrize(
    ("changes", "name", "words"),
    [
        ({"processes": {"selfplay": 1}}, "down", "inference is not running"),
        ({"selfplay_wait_share": 0.4, "cpu_utilization": 1}, "trainer", "40%"),
        ({"evaluations_per_second": 0}, "stalled", "No position"),
        ({"cpu_utilization": 0.95, "stage_cores": {"model": 0.5, "train": 1.5}}, "cores", "75%, is training"),
        ({"model_utilization": 0.9}, "model", "90%"),
        ({"model_utilization": 1, "evaluations_per_second": 0, "cpu_utilization": 1}, "model", "100%"),
        ({"model_utilization": 0.7, "queue_ms": 900, "compute_ms": 300}, "model", "70%"),
        ({"service_cores": {"inference": 1.4}, "stage_cores": {"model": 0.5}}, "transport", "gRPC"),
        ({"service_cores": {"selfplay": 1.9}}, "selfplay", "selfplay.processes"),
        ({"service_cores": {"selfplay": 1.0}}, "waiting", "selfplay.games"),
    ],
)
def test_the_bottleneck_is_named(changes, name, words):
    found = bottleneck(IDLE._replace(**changes))
    assert found.name == name and words in found.sentence


def test_quantiles_are_interpolated_within_a_bucket():
    assert quantile({"1.0": 50, "3.0": 100, "+Inf": 100}, 0.75) == 2
    assert (quantile({"1.0": 0, "+Inf": 9}, 0.5), quantile({}, 0.5)) == (1, 0)


def test_doctor_reports_the_last_run_names_a_remedy_and_tells_no_secret(finished_run, tmp_path, monkeypatch):
    run_dir = shutil.copytree(finished_run, tmp_path / "run")
    (tmp_path / "hush").write_text("a-long-secret-token")
    monkeypatch.setenv("HOME", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        arguments = [f"--set=agent.address=127.0.0.1:{port}", f"--set=security.token_file={tmp_path}/hush"]
        arguments.append('--set=slurm.options=["--account=hush"]')
        text = playmesh("doctor", "--run-dir", run_dir, *QUICK, *arguments, expect=1).stdout
    assert f"FAIL  port          agent.address: port {port} is already in use" in text
    assert (
        "ok    cpu           a convolution, a matrix product" in text
        and "games_per_minute=" in text
        and "--account" in text
    )
    assert not any(secret in text for secret in ("hush", "secret-token", str(tmp_path)))


def findings(found):
    return " | ".join(f"{finding.status} {finding.check}: {finding.text}" for finding in found)


@pytest.mark.parametrize(
    ("cards", "options", "release", "expected"),
    [
        ([card("GPU-a")], {"driver": "535.1"}, "6.8", "fail cuda:0: RTX 4060: driver 535.1 is too old"),
        ([card("GPU-a", "GTX 1080", (6, 1))], {}, "6.8", "fail cuda:0: GTX 1080: the card has compute"),
        ([card("GPU-a", mode=3)], {}, "6.8", "note cuda:0: in exclusive-process mode"),
        ([card("GPU-a"), card("GPU-b", "T4")], {"visible": "1"}, "6.8", "fail GPU order"),
        ([card("GPU-a")], {}, "4.4.0-19041-Microsoft", "fail WSL: this is WSL 1"),
        ([card("GPU-a")], {}, "5.15.1-microsoft-standard-WSL2", "ok WSL: WSL 2 | ok driver"),
    ],
)
def test_doctor_knows_drivers_cards_and_wsl(monkeypatch, cards, options, release, expected):
    install_nvml(monkeypatch, cards, **options)
    monkeypatch.setattr(device_checks.platform, "release", lambda: release)
    assert expected in findings(device_checks.driver(gpus.survey()))


def test_doctor_knows_clashing_wheels():
    survey, both = hardware(1).survey, {"onnxruntime": "1", "onnxruntime-gpu": "1"}
    cpu = {"onnxruntime": "1", "onnxruntime-ep-webgpu": "1"}
    assert "fail ONNX Runtime: the CPU and GPU wheels" in findings([device_checks.wheels(both, survey)])
    assert "fail ONNX Runtime: this wheel cannot use CUDA" in findings([device_checks.wheels(cpu, survey)])
    assert device_checks.wheels(cpu, survey, has_other=True).status == "note"


@pytest.mark.skipif(bool(gpus.survey().gpus), reason="needs a machine with no GPU")
def test_doctor_really_tries_each_gpu():
    found = list(device_checks.computations(hardware(1).survey))
    assert [finding.status for finding in found] == ["ok", "fail", "fail", "fail"]
    assert "libcuda.so.1" in found[1].text and "torch" in found[3].text
