"""The web service: what it keeps secret, whom it refuses, and how it lists games."""

import base64
import json
import shutil
import socket

import numpy as np
import pytest

from playmesh.config.sources import Options
from playmesh.records import reading
from playmesh.rules import registry
from playmesh.store import merging, parquet, run_config
from playmesh.store.run import RunDirectory
from playmesh.web import stored
from playmesh.web.asked import GameFilter
from playmesh.web.course import Replays
from playmesh.web.tables import Table
from support import meshes, pages, training
from support.pages import call, fetch

HANDS = [["AS", "KH", "2C", "9D", "TD"], ["QS", "3H", "4C", "5D", "6D"], ["JS", "7H", "8C", "2D", "3D"]]
HANDS += [["2S", "AH", "AC", "AD", "KD"]]


@pytest.fixture(scope="module")
def blob(tmp_path_factory):
    with pages.served("pretrained:blob", tmp_path_factory.mktemp("web") / "log") as url:
        yield url


def dealt(url, hands, *actions):
    position = {"setup": {"dealer": 3, "trump": "H", "hands": hands}, "actions": actions}
    view = call(f"{url}/api/tables", {"record": json.dumps(position, indent=2)})
    return f"{url}/api/tables/{view.pop('id')}", view


@pytest.mark.slow
def test_neither_the_view_nor_a_hint_depends_on_the_other_hands(blob):
    seen = []
    for hands in (HANDS, [HANDS[0], *HANDS[:0:-1]], [HANDS[0], None, None, None]):
        table, view = dealt(blob, hands, "bid 1", "bid 1", "bid 0", "bid 2")
        views = [call(f"{table}?at={at}") | {"id": ""} for at in range(5)]
        seen.append((view, views, call(f"{table}/analysis?hint=true")))
        assert "no move of yours" in call(f"{table}/analysis?at=1")["error"]
        assert "secrets" in call(f"{table}/record", expect=400)["error"]
        assert "new game" in call(table, {"do": "terms", "last": 4, "seat": 1}, expect=400)["error"]
        assert "not your turn" in call(table, {"do": "move", "last": 4, "at": 1}, expect=400)["error"]
        call(table, {"do": "resign", "last": 0})
        assert "AS" in call(f"{table}/record")["text"] and not call(table, {"do": "undo", "last": 4})["legal"]
        assert (
            "secrets are out"
            in call(table, {"do": "move", "last": 4, "at": 0, "action": "bid 0"}, 400)["error"]
        )
    assert seen[0] == seen[1] == seen[2] and seen[0][2]["candidates"]


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        (
            "kuhn_poker",
            ["Deal:1", "Deal:0", "Pass", "Bet", "Pass"],
            ["Deal:1", "Deal:2", "Pass", "Bet", "Pass"],
        ),
        ("phantom_ttt", ["x(1,1)", "o(0,0)"], ["x(1,1)", "o(1,1)", "o(2,2)"]),
    ],
)
def test_games_that_differ_only_in_secrets_look_alike_at_every_step(name, ours, theirs):
    replays = Replays(registry.create(f"open_spiel:{name}"))
    one, other = (replays.course(Table(actions=actions)) for actions in (ours, theirs))
    assert [one.view(at) for at in range(6)] == [other.view(at) for at in range(6)]
    assert one.view(None)["picture"]


@pytest.mark.slow
def test_a_repeated_request_does_nothing_and_a_move_from_an_earlier_position_keeps_the_game(blob):
    table, _ = dealt(blob, HANDS)
    move = {"do": "move", "last": 0, "action": "bid 1"}
    assert call(table, move) == (first := call(table, move)) and first["last"] == 1
    branch = call(table, move | {"last": 1, "at": 0, "action": "bid 2"})
    assert branch["moves"] == [{"seat": 0, "name": "bid 2"}] and call(table) == first


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/", None, {"Host": "localhost:9"}, 200),
        ("/", None, {"Host": "attacker.example"}, 403),
        ("/", None, {"Host": "10.0.0.1"}, 403),
        ("/api/tables", {}, {"Origin": "http://127.0.0.1:9"}, 403),
        ("/api/tables", {}, {"Origin": "null"}, 403),
        ("/api/about", None, {"Sec-Fetch-Site": "cross-site"}, 403),
        ("/static/%2e%2e/service.py", None, {}, 404),
        ("/api/tables/..%2f..%2fblob", None, {}, 404),
        ("/api/about?game=../go", None, {}, 404),
        ("/api/tables", b"{", {}, 400),
        ("/api/tables", {"level": 9}, {}, 400),
        ("/api/tables", {"seat": None}, {}, 400),
        ("/api/tables", {"record": '{"setup": ' + "[" * 9999}, {}, 400),
        ("/api/tables", {"record": "x" * 2**20}, {}, 413),
        ("/api/games", None, {}, 400),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_it_refuses_gets_a_sentence(blob, path, body, headers, status):
    found, text = fetch(blob + path, body, **headers)
    assert found == status and (status == 200 or path.startswith("/static") or json.loads(text)["error"])


def test_beyond_loopback_it_needs_the_security_settings(stored_run):
    refused = meshes.playmesh("web", "--run-dir", stored_run, "--set=web.address=0.0.0.0:0", expect=2)
    assert "web.address = 0.0.0.0:0 is open to other machines" in refused.stderr


@pytest.mark.slow
def test_it_takes_another_port_asks_for_the_token_and_changes_nothing_in_the_run(stored_run, tmp_path):
    def contents():
        return {path: path.stat().st_mtime_ns for path in run.rglob("*")}

    (tmp_path / "token").write_text(token := "a-token-of-some-length")
    run = shutil.copytree(stored_run, tmp_path / "run")
    before, keys = contents(), {"Authorization": f"Basic {base64.b64encode(f'me:{token}'.encode()).decode()}"}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = f"web.address=127.0.0.1:{taken.getsockname()[1]}", f"security.token_file={tmp_path}/token"
        with pages.served(run, tmp_path / "log", *settings) as url:
            assert fetch(url)[0] == fetch(url, Authorization="Bearer wrong")[0] == 401
            assert fetch(f"{url}/api/run", Authorization=f"Bearer {token}")[0] == 200
            key = json.loads(fetch(f"{url}/api/games", **keys)[1])["games"][0]["key"]
            table = json.loads(fetch(f"{url}/api/tables", {"stored": key, "at": 1}, **keys)[1])
            assert '"candidates"' in fetch(f"{url}/api/tables/{table['id']}/analysis?hint=1", **keys)[1]
    assert "is in use, so the page takes another" in (tmp_path / "log").read_text() and contents() == before


@pytest.fixture(scope="module")
def many_games(tmp_path_factory):
    """Sixty files, of a version each, most in two merged ones. With each game's facts, oldest first."""
    config = run_config.join(Options(tmp_path_factory.mktemp("games"), "tic_tac_toe"))
    training.take_turns(config, rounds=1, games=7, moves=16)
    (chunk,), store = config.run.chunks.listing().chunks, RunDirectory(config.run.path / "other").chunks
    records, facts = parquet.read(config.run.chunks.folder / chunk.name, config.game().shape), []
    for version in range(1, 61):
        data = parquet.to_bytes([records._replace(version=np.full_like(records.version, version))])
        store.add("ab", len(records.ids), len(records.version), data)
        facts += [(version, scores) for scores in records.scores.tolist()]
    for part in (small := store.listing().chunks)[:25], small[25:50]:
        list(merging.merge(store, part))
    return store, config.game(), facts


@pytest.mark.parametrize("seconds", [0, 100])
@pytest.mark.parametrize("version", [None, 0, 3, 25, 26, 44, 99])
@pytest.mark.parametrize("result", [None, 0])
def test_pages_of_games_have_each_that_fits_once_newest_first(
    many_games, monkeypatch, seconds, version, result
):
    monkeypatch.setattr(stored, "PAGE_SECONDS", seconds)
    (store, game, facts), listed, before = many_games, [], None
    while True:
        page = stored.page(store, GameFilter(version=version, result=result, before=before))
        listed += page["games"]
        if not (before := page["next"]):
            break
    wanted = [
        (v, s) for v, s in facts[::-1] if (version is None or v <= version) and (result is None or s[0] == 1)
    ]
    assert [(one["versions"][1], one["scores"]) for one in listed] == wanted
    for one in listed[::40]:
        records = stored.read(store, one["key"], game.shape)
        assert records.scores.tolist() == [one["scores"]] and set(records.version) == {one["versions"][0]}


@pytest.mark.parametrize(
    ("game", "text", "actions"),
    [
        ("connect_four", " 4, 4\n3 ", ["4", "4", "3"]),
        ("connect_four", '\ufeff{"actions": ["4"]}\r\n{"actions": []}\r\n', ["4"]),
        ("chess", "{a comment first} 1.e4\u00a0e5\r\n2.Nf3", ["e2e4", "e7e5", "g1f3"]),
    ],
)
def test_pasted_text_gives_its_first_game(game, text, actions):
    assert reading.pasted(registry.create(game), text).actions == actions
