import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playmesh.config import resolve, sources
from playmesh.config.settings import KEYS, Settings
from playmesh.config.sources import Options
from playmesh.errors import InputError
from playmesh.hardware import machine, memory
from playmesh.learning import methods
from playmesh.models import resources
from playmesh.store import run_config
from support.meshes import ROOT, playmesh


def load(*assignments, **options):
    return run_config.load(Options(assignments=assignments, **options))


def test_later_sources_win(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_config.record_changes(run_config.join(Options(assignments=["search.worlds=11"])))
    assert load().run.path == Path("runs/blob")
    assert load().settings.search.worlds == 11
    Path("playmesh.toml").write_text("[search]\nworlds = 12")
    assert load().settings.search.worlds == 12
    monkeypatch.setenv("PLAYMESH_SEARCH__WORLDS", "13")
    assert load().settings.search.worlds == 13
    assert load("search.worlds=14").settings.search.worlds == 14


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("search.simulation=3", "unknown setting 'search.simulation'; did you mean search.simulations?"),
        ("serch.worlds=3", "did you mean search.worlds?"),
        ("search.worlds=0", "search.worlds = 0: should be greater than or equal to 1"),
        ("search.worlds=many", "search.worlds = 'many'"),
        ("search.worlds=true", "must be a number"),
        ("trainer.learning_rate=nan", "trainer.learning_rate"),
        ("inference.device=GPU 1", "must be auto, cpu, or a provider and a number"),
        ("trainer.device=webgpu", "WebGPU is for inference"),
        ("inference.address=8001", "inference.address"),
        ("exporter.address=127.0.0.1:99999", "must be HOST:PORT"),
        ("network.name=blobnet-tiny", "blobnet-small"),
        ("game.name=blub", "did you mean blob?"),
        ("search.worlds", "section.key=value"),
        ("search.simulations=99999", "over the limit of 100,000 a move"),
        ("search.schedule=[[0, 50000]]", "--set: search.worlds x search.schedule is over the limit"),
        ("game.name=2048", "unknown game.name '2048'"),
        ("trainer.init_from=nowhere", "no checkpoint in nowhere"),
    ],
)
def test_a_bad_setting_is_refused_by_name(assignment, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(assignment)


def test_a_bad_setting_exits_2_and_creates_nothing(tmp_path):
    done = playmesh(
        "up",
        "--run-dir",
        tmp_path / "run",
        "--set",
        "game.options.players=8",
        "--set",
        "game.options.cards=7",
        expect=2,
    )
    assert "game.options.cards = 7" in done.stderr
    assert not list(tmp_path.iterdir())


def test_an_error_names_where_the_setting_came_from(tmp_path, monkeypatch):
    (tmp_path / "mine.toml").write_text("[selfplay]\ngame = 3")
    with pytest.raises(InputError, match=r"mine\.toml, line 2: .*did you mean selfplay\.games"):
        load(config=tmp_path / "mine.toml")
    monkeypatch.setenv("PLAYMESH_SEARCH__WORLDS", "-1")
    with pytest.raises(InputError, match="PLAYMESH_SEARCH__WORLDS"):
        load()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "mine.toml").write_bytes("[search]\r\n\r\n worlds = 12 \r\n".encode(encoding))
    assert load(config=tmp_path / "mine.toml").settings.search.worlds == 12


def test_the_game_and_network_are_frozen_and_other_changes_are_recorded(tmp_path):
    run_config.join(Options(tmp_path, assignments=["game.options.players=5", "search.worlds=2"]))
    assert load(run_dir=tmp_path).settings.search == load().settings.search  # only the trainer records these
    run_config.record_changes(load("search.worlds=2", run_dir=tmp_path))
    (tmp_path / "models" / "blob" / "1").mkdir(parents=True)
    for frozen in ("game.options.players=4", "game.options.mixed=true", "network.name=blobnet"):
        with pytest.raises(InputError, match=f"{frozen.partition('=')[0]} is .* cannot change"):
            load(frozen, run_dir=tmp_path)
    run_config.record_changes(load("search.worlds=3", run_dir=tmp_path))
    stored = tomllib.loads((tmp_path / "run.toml").read_text())
    assert [(c["key"], c["from"], c["to"]) for c in stored["changes"][1:]] == [("search.worlds", 2, 3)]
    assert "selfplay" not in stored  # its defaults come from the machine
    assert load(run_dir=tmp_path).settings.search.worlds == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# mine\n\n[search]\nschedule = [\n  [1, 2],\n]\nworlds = 0", "line 7: search.worlds = 0"),
        ("[ trainer ] # x\r\n'batch' = 1", "line 2: trainer.batch = 1"),
        ("\ntrainer . batch = 1", "line 2: trainer.batch = 1"),
        ("\n\nsearch = { worlds = 0 }", "line 3: search.worlds = 0"),
        ("[search]\nworlds =", "not valid TOML"),
        ("search.schedule = " + "[" * 5000, "nested too deeply"),
        ("#" * 2**20 + "\n", "over the limit of 1 MiB"),
    ],
    ids=range(7),
)
def test_a_mistake_in_a_file_is_named_by_line_and_key(tmp_path, text, message):
    (path := tmp_path / "mes réglages.toml").write_bytes(text.encode())
    with pytest.raises(InputError, match=f"{path}.*{message}"):
        load(config=path)


def test_pinned_options_give_the_same_settings(tmp_path):
    chosen = [
        "search.schedule=[[5, 8]]",
        'slurm.options=["--comment=é 😀"]',
        "security.tls_key=12",
        "game.options.mixed=true",
    ]
    asked = load(*chosen, run_dir=tmp_path)
    assert run_config.load(asked.pinned()).settings == asked.settings


@pytest.mark.parametrize("assignment", ["selfplay.processes=256", "selfplay.cache_mb=9000"])
def test_settings_that_cannot_fit_in_memory_are_refused_by_name(monkeypatch, assignment):
    def check(*assignments):
        settings = load("selfplay.processes=1", *assignments).settings
        memory.check(settings, resources.plan(settings), ["trainer"], settings.game.create())

    monkeypatch.setattr(machine, "memory_bytes", lambda: 8e9)
    check()
    with pytest.raises(InputError, match=f"GB of memory.*is for {assignment.replace('=', ' = ')}"):
        check(assignment)


def test_a_gate_with_no_arena_is_refused():
    with pytest.raises(InputError, match=r"arena\.gate needs the arena"):
        load("arena.gate=true", "arena.share=0")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.toml").write_text("format_version = 99")
    with pytest.raises(InputError, match=r"format_version 99.*upgrade playmesh"):
        load(run_dir=tmp_path)


def test_simulations_follow_the_schedule():
    search = load("search.simulations=4", "search.schedule=[[500, 16], [100, 8]]").settings.search
    assert [search.plan(methods.Pimc(), games).simulations for games in (0, 99, 100, 499, 10**9)] == [
        4,
        4,
        8,
        8,
        16,
    ]


@given(
    st.sampled_from(KEYS),
    st.text(max_size=8) | st.sampled_from(["[]", "{}", "[[1]]", "1e99", "-1", "2020-01-01"]),
)
def test_any_text_is_accepted_or_refused_by_name(key, text):
    try:
        assert key in load(f"{key}={text}").chosen
    except InputError as error:
        assert key in str(error)


def test_the_manual_lists_every_setting_with_its_default():
    rows = re.findall(r"^\| `(\w+\.\w+)` \| `(.*?)` \|", (ROOT / "docs" / "settings.md").read_text(), re.M)
    rows = [row for row in rows if row[1] != "{}"]
    assert [key for key, _ in rows] == KEYS
    listed = sources.from_assignments([f"{key}={default.strip(chr(34))}" for key, default in rows])
    assert resolve.validated(listed) == Settings()
