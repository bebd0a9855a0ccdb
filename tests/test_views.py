"""Logs, history, `status`, `report` and `compare`."""

import base64
import json
import logging
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.reports import report, status
from playmesh.stats.results import MatchResult, Trial
from playmesh.store import history, run_config
from playmesh.store.history import Point
from playmesh.store.metric_files import SnapshotReader
from playmesh.store.run import RunDirectory
from playmesh.store.summary import RunSummary
from playmesh.studies import compare
from playmesh.telemetry import logs
from support.meshes import playmesh

HOSTILE = '<img src=x onerror="alert(1)">$x^$ [bold]'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.charts = "", {}
        self.feed(path.read_text())

    def handle_data(self, data):
        self.text += data

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag not in ("script", "link") and not {"href", "onerror"} & attributes.keys()
        if tag == "img":
            drawing = base64.b64decode(attributes["src"].removeprefix("data:image/svg+xml;base64,"))
            self.charts[attributes["alt"][7:]] = " ".join(ElementTree.fromstring(drawing).itertext())


@pytest.fixture
def logger():
    root = logging.getLogger()
    handlers, root.handlers = root.handlers, []
    yield logging.getLogger("playmesh.test")
    root.handlers = handlers


def test_each_event_is_one_line_and_the_log_keeps_to_its_size(tmp_path, logger):
    logs.set_up(
        logs.stderr_handler("trainer"),
        logs.file_handler("trainer", False, tmp_path / "logs" / "host.log", 2000),
    )
    for number in range(100):
        logger.warning("event %d of %s", number, "a\nb\x1b[2J")
    old, new = (tmp_path / "logs" / name for name in ("host.log.1", "host.log"))
    new.touch()
    lines = (old.read_text() + new.read_text()).splitlines()
    assert 1000 < old.stat().st_size + new.stat().st_size < 2100 and len(list(old.parent.iterdir())) == 2
    for number, line in enumerate(lines, 100 - len(lines)):
        assert re.fullmatch(rf"[\d-]+ [\d:]+ trainer +warning: event {number} of a\\nb\\x1b\[2J", line)


def test_a_services_last_words_reach_the_runs_log(tmp_path):
    playmesh("inference", "--run-dir", tmp_path, "--set=inference.device=cuda:99", expect=1)
    assert (
        "inference error: inference.device=cuda:99 cannot work" in next(tmp_path.glob("logs/*")).read_text()
    )


def test_a_long_history_stays_small_and_keeps_its_mean_and_its_peak_over_restarts(tmp_path):
    run, count = RunDirectory(tmp_path), 5000
    for first in range(1, count, 1000):
        recorder = history.Recorder(run)
        recorder.save()
        for n in range(first, first + 1000):
            recorder.add(
                Point(time=n, seconds=5 * n, span=5, means={"x": n}), {"trainer": 9 if n == 77 else 1}
            )
        recorder.save()
    kept = history.read(run)
    assert history.MAX_POINTS / 2 <= len(kept.points) <= history.MAX_POINTS
    assert sum(p.span * p.means["x"] for p in kept.points) == pytest.approx(5 * count * (count + 1) / 2)
    assert all(kept.step <= point.span < 2 * kept.step for point in kept.points[:-1])
    assert kept.points[-1].seconds == 5 * count
    assert kept.peak_memory_mb == {"trainer": 9, "all": 9}


@pytest.mark.slow
def test_status_prints_once_when_piped_and_knows_a_stopped_run(stored_run):
    text = playmesh("status", "--run-dir", stored_run).stdout
    games = RunDirectory(stored_run).chunks.listing().games
    assert text.count(f"première run: {games:,} games") == 1 and "The run is stopped" in text


def test_status_shows_a_live_runs_rates(finished_run, monkeypatch):
    monkeypatch.setattr("playmesh.telemetry.snapshots.is_live", lambda _snapshot: True)
    after = SnapshotReader(finished_run / "metrics").read()
    before = {
        name: snapshot | {"clock": snapshot["clock"] - 60, "families": []} for name, snapshot in after.items()
    }
    now = status.status(status.summary(run_config.as_stored(finished_run), after), before, after)
    assert now["games_per_minute"] == pytest.approx(now["games"])
    with (console := status.Console(width=200)).capture() as captured:
        console.print(status.view(now))
    assert f"{now['games']:,} games/min" in captured.get() and now["bottleneck"]["sentence"] in captured.get()


def test_a_report_stands_alone_and_a_runs_name_stays_text(finished_run, tmp_path):
    run_dir = shutil.copytree(finished_run, tmp_path / HOSTILE)
    playmesh("report", "--run-dir", run_dir, "--out", tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert page.text.count(HOSTILE) == 2 and "search.worlds" in page.text and "onnxruntime" in page.text
    assert {"Strength", "Games a minute", "Batch sizes", "Latency", "Memory"} <= page.charts.keys()
    assert "the model" in page.charts["Where the time goes"]


def test_a_run_that_has_only_just_begun_has_a_report(tmp_path):
    run_config.join(Options(tmp_path))
    report.main(Options(tmp_path), tmp_path / "r.html", ())
    assert "too early to say" in Page(tmp_path / "r.html").text


def scoring(score, ci95):
    return MatchResult(200, 0, 1, score, ci95, score, ci95)


@pytest.mark.parametrize(
    ("played", "answer"),
    [
        ([{"random": (0.9, 0.05)}], "It is too early to say"),
        (
            [{"8": (0.9, 0.05), "20": (0.6, 0.05), "38": (0.5, 0.05)}],
            "It is still improving: version 40 scores 60",
        ),
        (
            [{"8": (0.9, 0.05), "20": (0.53, 0.05)}],
            "It has levelled off: version 40 scores 53.0% ±5.0% against",
        ),
        (
            [{"8": (0.9, 0.05), "38": (0.4, 0.05)}],
            "It has got worse: version 40 scores 40.0% ±5.0% against version 38",
        ),
        ([{"8": (0.9, 0.05), "38": (0.1, 0.05)}], "Its strength has collapsed: version 40 scores 10.0%"),
        ([{"38": (0.1, 0.2)}], "It has got worse"),
        ([{"20": (0.6, 0.2)}], "There are too few different games"),
        ([{"20": (0.65, 0.2)}] * 3, "It is still improving: versions 40 to 42 score 65.0% ±11.6%"),
    ],
)
def test_the_report_says_whether_it_is_learning(stored_run, played, answer):
    trials = [
        Trial(
            version=40 + n, time=n, rating=9, rating_ci95=1, matches={k: scoring(*v) for k, v in one.items()}
        )
        for n, one in enumerate(played)
    ]
    assert report.is_it_learning(RunSummary.read(stored_run).with_trials(trials)).startswith(answer)


@pytest.mark.parametrize("text", ["", "[]", '{"kind": "tune"}', '{"kind": []}'])
def test_a_report_refuses_other_files_and_overwrites_none(tmp_path, text):
    (tmp_path / "x.json").write_text(text + " ")
    with pytest.raises(InputError, match="is not the output of"):
        report.main(Options(), tmp_path / "r.html", [tmp_path / "x.json"])
    with pytest.raises(InputError, match="is not a playmesh report"):
        report.main(Options(), tmp_path / "x.json", [])


def test_compare_shows_what_differs_and_plays_those_that_can(finished_run, tmp_path, capsys):
    twin, other = shutil.copytree(finished_run, tmp_path / HOSTILE), tmp_path / "five"
    run_config.record_changes(run_config.load(Options(twin, assignments=["search.worlds=9"])))
    run_config.join(Options(other, assignments=["game.options.players=5"]))
    runs = [finished_run, twin, other]
    result = json.loads(playmesh("compare", *runs, "--games=40", "--json", cwd=tmp_path).stdout)
    assert result["differing_settings"]["search.worlds"] == [2, 9, 4]
    assert "game.options.cards" not in result["differing_settings"]
    assert result["head_to_head"][HOSTILE]["margin"] == pytest.approx(0, abs=1e-9)
    assert "no model yet" in result["head_to_head"]["five"]["error"]
    assert HOSTILE[:30] in Page(tmp_path / "compare.html").charts["Games a minute"]
    compare.main(runs, tmp_path / "compare.html", 40, 0, as_json=False)
    assert f"{HOSTILE} and première run cannot be told apart" in capsys.readouterr().out
    version = result["runs"][0]["rating_version"]
    assert re.search(
        rf"±\d+ Elo above random play, at version {version} of \d+", (tmp_path / "compare.html").read_text()
    )
