"""`sweep`, `balance`, and a run's games, positions and networks."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import nbclient
import nbformat
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader

from playmesh.api import InputError, Player, dataset, load_network
from playmesh.config.sources import Options
from playmesh.models.source import Source
from playmesh.rules import registry
from playmesh.stats import ratings
from playmesh.stats.intervals import Estimate
from playmesh.stats.results import MatchResult
from playmesh.store import run_config
from playmesh.studies import balance, figures, plan, sweep
from playmesh.studies.training import _start, _stop, options_of
from playmesh.studies.varied_play import Log, _chosen
from support import meshes, pages, training
from support.meshes import ROOT

PORTS = {key: value for key, value in meshes.QUICK_SETTINGS.items() if key.endswith("address")}


def test_values_are_split_at_the_commas_between_them():
    found = plan.varied([" a.b = 1, [2, 3] ,'x,y'", "c.d=,z"])
    assert found == {"a.b": ["1", "[2, 3]", "'x,y'"], "c.d": ["", "z"]}
    for wrong in (["a.b"], ["a.b=1", "a.b=2"], ["trainer.seed=1,2"]):
        with pytest.raises(InputError):
            plan.varied(wrong)


def test_a_repeated_value_gets_other_seeds_and_no_value_leaves_the_folder():
    one, _, again = plan.Plan(varied={"a.b": ["../x", "y", "../x"]}, seeds=2).variants()
    assert not one.runs.keys() & again.runs.keys() and "/" not in one.runs[0] and one.label != again.label


def test_text_in_the_results_stays_text_in_a_spreadsheet():
    text = sweep.as_csv([{"a": "=1+1", "b": "-0.5", "c": -3.0, "d": '@x,"y"', "e": "-1+1"}])
    assert [*csv.reader(io.StringIO(text))][1] == ["'=1+1", "-0.5", "-3.0", '\'@x,"y"', "'-1+1"]


@pytest.mark.parametrize(("variants", "seeds"), [(2, 2), (2, 3), (5, 3)])
def test_luck_is_seldom_taken_for_a_difference_and_a_large_one_is_found(variants, seeds):
    def claims(lead):
        def outcome(number):
            runs = [
                SimpleNamespace(ratings=[Estimate(rating, 0)], error=20)
                for rating in rng.normal(lead * (number == 0), 30, seeds)
            ]
            return sweep.Outcome(plan.Variant(str(number), {}, {}), 0, runs)

        return any(found["beyond_noise"] for found in sweep._differences([*map(outcome, range(variants))]))

    rng = np.random.default_rng(0)
    assert (
        np.mean([claims(0) for _ in range(400)]) <= 0.06 and np.mean([claims(600) for _ in range(50)]) > 0.8
    )


def test_the_gap_between_neighbours_does_not_hold_their_distance_to_random():
    def match(games, score):
        return MatchResult(games, 0, 0, 0, 0, score, 1.96 * (score * (1 - score) / games) ** 0.5)

    rated = ratings.rate({("1", "random"): match(20, 0.95), ("2", "1"): match(400, 0.6)})
    assert rated["2"].ci95 > 300 and rated.gap("2", "1") == pytest.approx((70, 35), abs=1)
    # The closer matches with `rule` alone would put version 2 below version 1.
    matches = {("1", "random"): match(80, 0.6), ("1", "rule"): match(16, 0.7), ("2", "rule"): match(16, 0.5)}
    assert ratings.rate(matches | {("2", "1"): match(100, 0.96)}).gap("2", "1").mean > 100


@pytest.mark.slow
def test_a_sweep_resumes_after_a_kill_and_balance_sets_its_variants_side_by_side(tmp_path):
    out, environment = tmp_path / "out", meshes.environment({}, **pages.ENVIRONMENT)
    flags = [
        "sweep",
        "--game=nim:Nim",
        "--vary=game.options.heaps=[1, 2, 3],[1, 2]",
        "--seeds=2",
        f"--out={out}",
    ]
    flags += ["--until-games=1500", "--repeatable", "--games=64", "--set=up.check_game=false"]
    with meshes.started("playmesh", *flags, log=tmp_path / "log", env=environment) as first:
        meshes.eventually(lambda: first.poll() or ((kept := plan.read(out)) and kept.finished))
        family = meshes.family(first)
        first.send_signal(signal.SIGKILL)
        meshes.eventually(lambda: not meshes.alive(family))
    assert "cannot play each other" in meshes.playmesh(*flags, env=environment).stdout
    rows = [*csv.DictReader((out / "results.csv").read_text().splitlines())]
    assert [(row["game.options.heaps"], row["seed"]) for row in rows] == [
        (heaps, seed) for heaps in ("[1, 2, 3]", "[1, 2]") for seed in "01"
    ]
    assert min(int(row["games"]) for row in rows) >= 1500 and min(int(row["evaluations"]) for row in rows) > 0
    assert "Strength against evaluations" in (out / "sweep.html").read_text()
    assert (
        "has until_games = 1500"
        in meshes.playmesh(*flags, "--until-games=9", env=environment, expect=2).stderr
    )

    asked = "balance", f"--run-dir={out}", "--games=100", "--json", f"--out={tmp_path}/page.html"
    lost, won = json.loads(meshes.playmesh(*asked, env=environment).stdout)["variants"].values()
    assert [one["seats"][0]["win_rate"] for one in (lost, won)] == [0, 1] and won["draws"] == 0
    assert won["first_moves"][0].items() >= {"action": "1 from b", "value": 1}.items()
    assert not any(
        action["never_worth_taking"] for action in won["actions"]
    )  # it has too few different games


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--vary=search.simulatons=1,2", "--until-games=9"], "did you mean search.simulations"),
        (["--vary=search.simulations=4,0", "--until-games=9"], "search.simulations"),
        ([], "needs --duration or --until-games"),
    ],
)
def test_a_mistake_in_a_sweep_shows_before_anything_is_written(tmp_path, flags, message):
    assert message in meshes.playmesh("sweep", *flags, f"--out={tmp_path}/out", expect=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties processes to cores")
def test_a_run_of_a_sweep_gets_its_slots_cpus_and_the_sweep_keeps_its_own(tmp_path):
    own, asked = os.sched_getaffinity(0), SimpleNamespace(repeatable=False, duration=None, until_games=1)
    job = _start(asked, options_of(tmp_path, "run", []), [max(own)])
    try:
        assert os.sched_getaffinity(job.process.pid) == {max(own)} and os.sched_getaffinity(0) == own
    finally:
        _stop([job])


def test_balances_figures_count_a_recurring_game_once_unless_luck_makes_it_recur():
    def found(has_luck):
        played = {"choices": ["a"], "legal": Counter("ab"), "has_luck": has_luck}
        logs = [Log(**played, scores=ends, values=ends) for ends in [[3, 1]] * 75 + [[2, 2]] * 25]
        return figures.of([(0, log) for log in logs], [], 10)

    lucky, fixed = found(True), found(False)
    assert [lucky["seats"][0]["win_rate"], lucky["draws"], lucky["margin"]] == [0.75, 0.25, 2]
    assert lucky["draws_ci95"] < 0.1 and fixed["draws_ci95"] == 0.75
    assert [[a["never_worth_taking"] for a in one["actions"]] for one in (lucky, fixed)] == [
        [False, True],
        [False] * 2,
    ]


@pytest.fixture(scope="module")
def crosses(tmp_path_factory):
    return training.repeatably(run_config.join(Options(tmp_path_factory.mktemp("run"), "tic_tac_toe")), 12)


@pytest.mark.slow
def test_balance_finds_tic_tac_toe_drawn_in_varied_games_and_that_skill_matters(crosses):
    found = balance.measure([Source.at(crosses.run.path)], balance.Request(100, 256, "latest", 0))
    # How many differ depends on the network, and so on the CPU that trained it. The best moves make one game.
    assert found["draws"] > 0.9 and found["different_games"] > 1
    assert found["length"] == pytest.approx(9, abs=0.1) and found["skill"][0]["score"] > 0.75


@pytest.mark.slow
def test_games_give_their_versions_and_can_be_chosen_by_them(crosses):
    def games(*flags):
        return [
            *map(
                json.loads,
                meshes.playmesh("games", "--run-dir", crosses.run.path, *flags).stdout.splitlines(),
            )
        ]

    assert (some := games("--versions=3-4")) == [game for game in games() if game["versions"][0] in (3, 4)]
    assert some and Player(crosses.run.path).move(some[0] | {"actions": []}, 0).action


@pytest.mark.slow
def test_a_recorded_match_has_each_game_once_and_says_who_sat_where(crosses, tmp_path):
    flags = "--opponent=latest", "--games=6000", f"--record={tmp_path}/games.jsonl", "--json"
    result = json.loads(meshes.playmesh("eval", "--run-dir", crosses.run.path, *flags).stdout)
    lines = (tmp_path / "games.jsonl").read_text().splitlines()
    assert len(lines) == len(set(lines)) == 2 * result["openings"] < result["games"]
    assert all(len(set(json.loads(line)["names"])) == 2 for line in lines)


@pytest.mark.slow
@pytest.mark.parametrize("game", ["tic_tac_toe", "othello", "nim:Nim"])
def test_a_loaded_network_answers_the_datasets_rows_as_the_runs_model_does(tmp_path, game):
    run = training.repeatably(run_config.join(Options(tmp_path, game)), 2)
    positions = dataset(tmp_path)
    assert len(positions) == run.run.chunks.listing().positions and len(dataset(tmp_path, 10)) == 10
    batch = torch.utils.data.default_collate([positions[0], *(positions[-at] for at in range(1, 300))])
    assert batch["policy"].shape == (300, run.game().shape.actions) and set(
        batch.value.abs().flatten().tolist()
    ) <= {0, 1}
    assert batch.policy.sum(dim=1).numpy() == pytest.approx(1, abs=0.01)
    assert len(next(iter(DataLoader(positions, 64, shuffle=True))).rows) == 64
    expected = training.latest(run).model.run({"rows": batch.rows.numpy()})[1]
    with torch.no_grad():
        values, first = (load_network(tmp_path, version)(batch.rows)[1].numpy() for version in ("latest", 1))
    assert values == pytest.approx(expected, abs=1e-4) and abs(first - values).max() > 1e-3


@pytest.mark.slow
def test_the_probe_runs_in_a_real_kernel(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "probe.ipynb", 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute(
        env=meshes.environment(PORTS)
    )
    assert "version latest explains" in json.dumps(notebook.cells[-1].outputs)


@pytest.mark.slow
def test_the_example_logs_to_tensorboard(tmp_path):
    command = [sys.executable, ROOT / "examples" / "log_to_tensorboard.py", "1"]
    subprocess.run(command, cwd=tmp_path, env=meshes.environment(PORTS), check=True)
    assert (
        "games_per_minute" in EventAccumulator(str(tmp_path / "runs/tensorboard")).Reload().Tags()["scalars"]
    )


def test_varied_play_draws_among_the_moves_that_are_known_to_be_as_good_as_the_best():
    moves = {"best": (0.48, 0.3), "as good": (0.12, 0.28), "worse": (0.39, 0.2), "hardly tried": (0.01, 0.9)}
    answer = SimpleNamespace(
        policy={name: share for name, (share, _) in moves.items()},
        candidates=[
            SimpleNamespace(action=name, value=[-value, value]) for name, (_, value) in moves.items()
        ],
    )
    game, rng = registry.create("connect_four"), np.random.default_rng(0)
    drawn = Counter(_chosen(game, answer, 1, rng) for _ in range(900))
    assert drawn == pytest.approx({"best": 600, "as good": 300}, abs=50)


def test_varied_play_takes_an_untried_move_when_all_that_were_tried_are_lost():
    lost = SimpleNamespace(action="1", value=[-1.0, 1.0])
    answer = SimpleNamespace(action="2", policy={"1": 0.0, "2": 1.0}, candidates=[lost])
    assert _chosen(registry.create("connect_four"), answer, 0, np.random.default_rng(0)) == "2"
