"""The commands that read a run."""

import itertools
import json
import re
import shutil
import subprocess

import pytest

from playmesh.backends.model import Model
from playmesh.store.run import RunDirectory
from support import meshes
from support.meshes import playmesh
from support.plain_blob import PlainBlob

pytestmark = pytest.mark.slow

HAND = ["AS", "TD", "9D", "4C", "2H"]
OPENING = {
    "game": "blob",
    "setup": {"dealer": 3, "trump": "S", "hands": [HAND, None, None, None]},
    "actions": [],
}


def analyse(run_dir, lines, *arguments):
    text = "\ufeff" + "\r\n\r\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    done = playmesh("analyse", "--run-dir", run_dir, *arguments, input=text)
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("simulations", [0, 1, 64])
def test_analyse_answers_every_line_in_order_and_bad_ones_alone(stored_run, simulations):
    games = meshes.stored_games(stored_run)[:24]
    positions = [{**game, "actions": game["actions"][:turn]} for turn, game in enumerate(games)]
    bad = ["{", "[" * 50_000, "x" * 300_000, games[0]]
    answers = analyse(stored_run, [*positions[:12], *bad, *positions[12:]], "--simulations", simulations)
    for cause in ("not JSON", "nested too deeply", "over the limit", "the game is over"):
        assert cause in answers.pop(12)["error"]
    for position, answer in zip(positions, answers, strict=True):
        twin = PlainBlob(position["setup"])
        for action in position["actions"]:
            twin.play(action)
        assert set(answer["policy"]) == set(twin.legal())
        assert answer["action"] == max(answer["policy"], key=answer["policy"].get)
        assert sum(answer["policy"].values()) == pytest.approx(1, abs=1e-5)
        assert len(answer["value"]) == 4
    if simulations:  # the last card of all leaves no doubt about the result
        points = games[-1]["scores"]
        assert answers[-1]["value"] == pytest.approx(
            [(4 * p - sum(points)) / 3 / 15 for p in points], abs=1e-5
        )


def test_analyse_answers_a_caller_that_waits_for_each_line(stored_run):
    command = [meshes.BIN / "playmesh", "analyse", "--run-dir", stored_run]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for _ in range(2):
            print(json.dumps(OPENING), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["action"].startswith("bid")
    assert process.returncode == 0


def evaluate(run_dir, *arguments):
    return json.loads(playmesh("eval", "--run-dir", run_dir, "--json", *arguments).stdout)


def test_eval_finds_a_version_level_with_itself(stored_run):
    result = evaluate(
        stored_run, "--version", 1, "--opponent", 1, "--opponent-run", stored_run, "--games", 101
    )
    assert (result["version"], result["games"]) == (1, 104)
    assert (result["margin"], result["win_rate"]) == pytest.approx((0, 0.25), abs=1e-9)
    assert result["margin_ci95"] > 0  # other deals might have gone otherwise


def test_eval_is_seeded_and_plays_matches_at_a_smaller_table(stored_run):
    arguments = [
        "--opponent",
        "rule",
        *(f"--match-option={option}" for option in ("match=true", "players=3", "cards=4")),
        "--games",
        100,
        "--simulations",
        12,
    ]
    result = evaluate(stored_run, *arguments)
    assert result["games"] == 4 * 3 * 9 and result["margin_ci95"] > 0
    assert evaluate(stored_run, *arguments) == result


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--opponent", "rules"], "did you mean rule?"),
        (["--opponent", "rule", "--version", "9999"], "there is no version '9999'"),
        (["--opponent", "rule", "--match-option=players=6"], "beyond this run's network"),
        (["--opponent", "rule", "--run-dir", "nowhere"], "there is no run in nowhere"),
    ],
)
def test_eval_refuses_by_name(stored_run, arguments, cause):
    assert cause in playmesh("eval", "--run-dir", stored_run, *arguments, expect=2).stderr


def test_export_stands_alone_and_overwrites_nothing(stored_run, tmp_path):
    version = RunDirectory(stored_run).models.versions("blob")[-1]
    playmesh("export", "--run-dir", stored_run, "--out", tmp_path)
    assert Model(tmp_path / "blob" / str(version) / "model.onnx").metadata["game"] == "blob"
    assert "already exists" in playmesh("export", "--run-dir", stored_run, "--out", tmp_path, expect=2).stderr


def test_games_prints_what_it_can_and_names_a_damaged_file(stored_run, tmp_path):
    run = RunDirectory(shutil.copytree(stored_run, tmp_path / "run"))
    listing = run.chunks.listing()
    (run.chunks.folder / listing.chunks[0].name).write_bytes(b"junk")
    done = playmesh("games", "--run-dir", run.path, expect=1)
    assert listing.chunks[0].name in done.stderr
    assert len(done.stdout.splitlines()) == listing.games - listing.chunks[0].games


def test_a_person_plays_a_match_with_hints_and_loosely_typed_cards(stored_run):
    command = [meshes.BIN / "playmesh", "play", "--run-dir", stored_run, "--seed=1"]
    command += ["--match-option=match=true", "--match-option=cards=3"]
    spellings = itertools.cycle([str, str.lower, lambda card: card.replace("T", "10") + "\ufe0f"])
    mistakes, transcript = ["hint", "zz", "[/bold]", "9" * 50], ""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        while character := process.stdout.read(1):
            transcript += character
            if prompt := re.search(r"Your (bid|card) \(([^, )]+)[^)]*\): \Z", transcript[-60:]):
                typed = (
                    mistakes.pop()
                    if mistakes
                    else next(spellings)(prompt[2]).rstrip("\ufe0f" * (prompt[1] == "bid"))
                )
                print(typed, file=process.stdin, flush=True)
    assert process.returncode == 0
    assert (transcript.count("No: "), transcript.count("Hint: bid"), transcript.count("Totals:")) == (3, 1, 8)
    points = sum(map(int, re.findall(r"You +bid \d, won \d: (\d+) points", transcript)))
    assert f"Totals: You {points}, " in transcript.splitlines()[-3]


def test_play_leaves_quietly_at_the_end_of_input(stored_run):
    assert "Left the table" in playmesh("play", "--run-dir", stored_run, input="").stdout
