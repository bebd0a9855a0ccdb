"""The agent service and the examples, against real services."""

import asyncio
import json
import math
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from playmesh.agent.request_queue import RequestQueue
from prometheus_client import CollectorRegistry, Counter

from playmesh.agent import request_queue
from playmesh.config.settings import SecuritySettings
from playmesh.games.blob import encoding
from playmesh.games.blob.game import Blob
from playmesh.games.notation import parse
from playmesh.mesh import server
from playmesh_client import AgentClient, AsyncAgentClient, Client, RequestError
from playmesh_client._agent import MOVE, _request
from playmesh_client.v1.agent_pb2 import DESCRIPTOR, MoveRequest
from support import meshes
from support.meshes import ROOT, started
from support.models import until
from support.plain_blob import replays
from support.toys import StandInNetwork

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
            agent._channel.unary_unary(MOVE)(_request(MoveRequest(), LEAD).SerializeToString())
        assert failure.value.code() == StatusCode.UNAVAILABLE


def held_desk():
    """A queue whose network answers nothing until `released` is set."""
    game, seen = Blob(), SimpleNamespace(sizes=[], deadlines=[], released=asyncio.Event())
    network = StandInNetwork(game)

    async def evaluate(rows, moves):
        await seen.released.wait()
        return await network(rows, moves)

    def evaluator_until(deadline):
        seen.deadlines.append(deadline)
        return evaluate

    the_desk = RequestQueue(game, evaluator_until, seen.sizes.append)
    state = parse(game, LEAD["setup"], LEAD["actions"])
    return (
        lambda simulations, deadline=math.inf: asyncio.create_task(
            the_desk.ask(state, simulations, deadline)
        ),
        seen,
        network,
    )


async def test_concurrent_callers_share_a_search_that_has_their_latest_deadline():
    ask, seen, _ = held_desk()
    calls = [ask(12, 5.0), ask(0, 1.0), ask(12, 9.0), ask(12, 7.0)]
    seen.released.set()
    await asyncio.gather(*calls)
    assert (seen.sizes, seen.deadlines) == ([3, 1], [9.0, 1.0])


async def test_a_search_that_nobody_waits_for_stops_and_a_full_desk_refuses(monkeypatch):
    monkeypatch.setattr(request_queue, "MAX_SEARCHES", 1)
    monkeypatch.setattr(request_queue, "MAX_WAITING", 1)
    ask, seen, network = held_desk()
    abandoned = ask(600)
    await until(lambda: seen.sizes)
    waiting = ask(0)
    with pytest.raises(RequestError, match="RESOURCE_EXHAUSTED"):
        await ask(0)
    abandoned.cancel()
    await until(lambda: len(seen.sizes) == 2)
    seen.released.set()
    await waiting
    assert len(network.calls) == 1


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
    manual = (ROOT / "docs" / "blob.md").read_text()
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
    api = server.Api(service, [SimpleNamespace(Move=broken, Encode=broken)], errors)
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
    manual = (ROOT / "docs" / "blob.md").read_text()
    position = json.loads(re.search(r"## Positions.*?```json\n(.*?)```", manual, re.S)[1])
    assert agent.move(position, simulations=8).action in position["setup"]["hands"][0]
