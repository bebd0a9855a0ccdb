"""The agent service and the examples, against real services."""

import asyncio
import json
import math
import re
import shutil
import subprocess
import sys
from contextlib import aclosing
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pool, json_format, message_factory, struct_pb2
from grpc import StatusCode
from prometheus_client import CollectorRegistry, Counter

from playmesh.api import Player
from playmesh.config.settings import SecuritySettings
from playmesh.games.blob import encoding
from playmesh.rpc import server
from playmesh.store.run import RunDirectory
from playmesh_client import AgentClient, AsyncAgentClient, Client, RequestError
from playmesh_client._agent import MOVE, _move_request
from playmesh_client.v1.agent_pb2 import DESCRIPTOR
from support import meshes
from support.meshes import ROOT, started
from support.plain_blob import replays

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "clients" / "examples"
HAND = ["AS", "TD", "9D", "4C", "2H"]
LEAD = {
    "game": "blob",
    "setup": {"dealer": 3, "trump": "S", "hands": [HAND, None, None, None]},
    "actions": ["bid 2", "bid 1", "bid 0", "bid 1"],
}


@pytest.fixture(scope="module")
def mesh(finished_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    run_dir = shutil.copytree(finished_run, folder / "run", ignore=shutil.ignore_patterns("live"))
    with (
        started("playmesh", "agent", "--run-dir", run_dir, log=folder / "agent.log"),
        started("playmesh", "inference", "--run-dir", run_dir, log=folder / "inference.log"),
    ):
        yield SimpleNamespace(
            run_dir=run_dir, **{name: meshes.address(run_dir, name) for name in ("agent", "inference")}
        )


@pytest.fixture
def agent(mesh):
    with AgentClient(mesh.agent) as agent:
        yield agent


def test_a_move_needs_only_what_the_seat_can_see(agent):
    move = agent.move(LEAD)
    assert set(move.policy) == set(HAND) and move.action == next(iter(move.policy))
    assert sum(move.policy.values()) == pytest.approx(1) and len(move.value) == 4
    assert (move.simulations, move.version > 1) == (512, True)


def test_playouts_give_each_seats_lead_and_count_against_the_queue(agent):
    move = agent.move(LEAD, simulations=0, playouts=8)
    assert len(move.lead) == 4 and any(move.lead) and sum(move.lead) == pytest.approx(0, abs=1e-4)
    assert not move.ownership and not agent.move(LEAD, simulations=0).lead
    assert all(each.lead for each in agent.analyse(LEAD, simulations=8, playouts=2))
    with pytest.raises(RequestError, match="playouts can wait"):
        agent.moves([LEAD] * 3, playouts=1000)


def test_a_budget_in_time_says_how_far_it_got(agent):
    assert agent.move(LEAD, seconds=1e-6).simulations == 0
    assert agent.move(LEAD, seconds=10).simulations > 0


def test_encode_and_infer_by_hand_equal_the_bare_move(mesh, agent):
    game = meshes.stored_games(mesh.run_dir)[0]
    position = {**game, "actions": game["actions"][:5]}
    encoded, move = agent.encode(position), agent.move(position, simulations=0)
    with Client(mesh.inference) as inference:
        outputs = inference.infer(encoded.model, {"rows": encoded.rows}).outputs
    weights = {name: math.exp(outputs["policy"][0, column]) for name, column in encoded.legal_actions.items()}
    assert move.policy == pytest.approx(
        {name: w / sum(weights.values()) for name, w in weights.items()}, abs=1e-5
    )
    assert [move.value[seat] for seat in encoded.seats] == pytest.approx(outputs["value"][0], abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "budget", "cause"),
    [
        ({"actions": [*LEAD["actions"], "KS"]}, {}, "action 5 .* does not hold"),
        ({"setup": {**LEAD["setup"], "hands": [HAND, HAND, None, None]}}, {}, "AS is dealt twice"),
        ({"setup": {**LEAD["setup"], "dealer": 0.5}}, {}, "dealer must be"),
        (
            {
                "setup": {"dealer": 2, "trump": None, "hands": [["AS"], None, None]},
                "actions": ["bid 0"] * 3 + ["AS", "2S", "3S"],
            },
            {},
            "game is over",
        ),
        ({"game": "othello"}, {}, "this run plays blob"),
        ({"moves": []}, {}, "moves"),
        ({}, {"simulations": 10**6}, "over the limit of 16384"),
        ({}, {"simulations": -1}, "simulations"),
        ({}, {"seconds": 11}, "limit of 10"),
        ({}, {"seconds": 1, "simulations": 1}, "budget"),
        ({}, {"level": 6}, "level"),
        ({}, {"level": 1, "temperature": 1}, "its own simulations and temperature"),
        ({}, {"temperature": -1}, "temperature"),
        ({}, {"candidates": 10**6}, "candidates"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(agent, changes, budget, cause):
    with pytest.raises(RequestError, match=cause) as failure:
        agent.move({**LEAD, **changes}, **budget)
    assert failure.value.code == StatusCode.INVALID_ARGUMENT


async def test_many_callers_each_get_the_answer_to_their_own_position(mesh):
    games = meshes.stored_games(mesh.run_dir)[:100]
    async with AsyncAgentClient(mesh.agent) as agent:
        calls = [
            agent.move({**g, "actions": g["actions"][:-1]}, simulations=6 * (n % 3))
            for n, g in enumerate(games)
        ]
        assert [move.action for move in await asyncio.gather(*calls)] == [
            game["actions"][-1] for game in games
        ]


def test_with_no_inference_service_it_says_so_and_still_encodes(tmp_path):
    with (
        started("playmesh", "agent", "--run-dir", tmp_path / "run", *meshes.QUICK, log=tmp_path / "log"),
        AgentClient(meshes.address(tmp_path / "run", "agent")) as agent,
    ):
        assert set(agent.encode(LEAD, worlds=3).legal_actions) == set(HAND)
        with pytest.raises(grpc.RpcError, match="the inference service is not running") as failure:
            agent._channel.unary_unary(MOVE)(_move_request(LEAD, {}).SerializeToString())
        assert failure.value.code() == StatusCode.UNAVAILABLE


def test_a_seed_and_a_version_give_the_same_analysis_as_a_player(mesh, agent):
    player = Player(mesh.run_dir, RunDirectory(mesh.run_dir).models.versions("blob")[0])
    asked = {"simulations": 60, "seed": 3, "temperature": 2.0, "candidates": 3}
    moves, answers = (
        agent.moves([LEAD] * 9, version=player.version, **asked),
        player.moves([LEAD] * 9, **asked),
    )
    assert [move.action for move in moves] == [answer.action for answer in answers]
    assert len({move.action for move in moves}) > 1 and moves[0].version == player.version
    for ours, theirs in zip(moves[0].candidates, answers[0].candidates, strict=True):
        assert (ours.line, ours.visits) == (theirs.line, theirs.visits)
        assert [ours.prior, *ours.value] == pytest.approx([theirs.prior, *theirs.value], abs=1e-3)
    with pytest.raises(RequestError, match="NOT_FOUND: unknown version 99999"):
        agent.move(LEAD, version=99999)
    with pytest.raises(RequestError, match=r"positions\[1\]: action 1"):
        agent.moves([LEAD, {**LEAD, "actions": ["AS"]}])


async def test_a_stream_improves_until_it_is_closed_or_its_budget_is_spent(mesh, agent):
    whole = [move.simulations for move in agent.analyse(LEAD, interval=0.01)]
    assert whole == sorted(whole) and whole[0] < whole[-1] == 16384
    async with AsyncAgentClient(mesh.agent) as client, aclosing(client.analyse(LEAD, interval=0.01)) as moves:
        assert len((await anext(moves)).candidates) == 5
    with pytest.raises(RequestError, match="INVALID_ARGUMENT: interval"):
        next(agent.analyse(LEAD, interval=-1))


def test_the_released_messages_are_answered_as_they_were(agent):
    released = descriptor_pool.DescriptorPool()
    released.AddSerializedFile(struct_pb2.DESCRIPTOR.serialized_pb)
    released.AddSerializedFile((ROOT / "tests" / "fixtures" / "release-1" / "agent.descriptor").read_bytes())
    request, response = (
        message_factory.GetMessageClass(released.FindMessageTypeByName(f"playmesh.v1.Move{part}"))
        for part in ("Request", "Response")
    )
    call = agent._channel.unary_unary(MOVE, request.SerializeToString, response.FromString)
    answer = call(json_format.ParseDict({"position": LEAD, "simulations": 30}, request()))
    assert (set(answer.policy), answer.simulations, len(answer.value)) == (set(HAND), 30, 4)


def test_it_serves_an_export_on_its_own(mesh, tmp_path):
    meshes.playmesh("export", "--run-dir", mesh.run_dir, "--out", out := tmp_path / "export")
    before, log = sorted(out.rglob("*")), tmp_path / "log"
    with started("playmesh", "agent", "--run-dir", out, "--set=agent.address=127.0.0.1:0", log=log):
        address = meshes.eventually(lambda: re.search(r"listening on (\S+)", log.read_text()))[1]
        with AgentClient(address) as agent:
            assert agent.move(LEAD, seed=1).policy == pytest.approx(Player(out).move(LEAD, seed=1).policy)
            with pytest.raises(RequestError, match="NOT_FOUND: there is no version"):
                agent.move(LEAD, version=99999)
    assert sorted(out.rglob("*")) == before


def run(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def test_the_python_examples(mesh):
    assert run(sys.executable, EXAMPLES / "ask.py", mesh.agent, mesh.inference).count("network gives") == 5
    assert "policy (2, 6) value (2, 4)" in run(
        sys.executable, EXAMPLES / "with_tritonclient.py", mesh.inference
    )


def test_the_grpcurl_example(mesh):
    environment = meshes.environment({})
    environment["PATH"] += ":" + meshes.program("grpcurl").removesuffix("/grpcurl")
    output = run("sh", EXAMPLES / "with_grpcurl.sh", mesh.agent, mesh.inference, env=environment)
    move, metadata = json.loads("[" + output.replace("}\n{", "},{") + "]")
    assert move["action"] in HAND
    assert metadata["properties"].items() >= {"game": "blob", "encoding": str(encoding.VERSION)}.items()


def test_the_node_example_plays_a_legal_round(mesh):
    assert replays(json.loads(run(meshes.program("node"), EXAMPLES / "node" / "round.js", mesh.agent)))


def test_the_manuals_layout_and_example_vector_are_what_encode_gives(agent):
    manual = (ROOT / "services" / "playmesh" / "games" / "blob" / "TENSORS.md").read_text()
    parts = (encoding.TABLE, encoding.SEAT, encoding.CARD, encoding.OPEN_CARD)
    assert re.findall(r"^\| (\d+) \| `(\w+)` \|", manual, re.M) == [
        (str(n), name) for part in parts for n, name in enumerate(part.names)
    ]
    position, vector = re.search(r"## Example.*?```json\n(.*?)```.*?```text\n(.*?)```", manual, re.S).groups()
    expected = [int(number) for line in vector.splitlines() for number in line.partition(":")[2].split()]
    assert np.array_equal(agent.encode(json.loads(position)).rows, [expected])


async def test_a_fault_in_a_call_is_internal_and_counted(caplog):
    async def broken(_request, _deadline):
        raise KeyError("ace")

    errors = Counter("errors", "", ["code"], registry=(registry := CollectorRegistry()))
    service = DESCRIPTOR.services_by_name["AgentService"]
    api = server.Api(
        service, [SimpleNamespace(Move=broken, Moves=broken, Analyse=broken, Encode=broken)], errors
    )
    async with (
        server.listen(api, "agent.address", "127.0.0.1:0", SecuritySettings()) as listening,
        AsyncAgentClient(listening.address) as agent,
    ):
        with pytest.raises(RequestError, match="INTERNAL: KeyError: 'ace'"):
            await agent.move(LEAD)
    assert (
        registry.get_sample_value("errors_total", {"code": "INTERNAL"}) == 1 and "Move failed" in caplog.text
    )


def test_the_manuals_position_can_be_asked_about(agent):
    position = json.loads(re.search(r'{"game": "blob".*', (ROOT / "docs" / "games.md").read_text())[0])
    assert agent.move(position, simulations=8).action in position["setup"]["hands"][0]
