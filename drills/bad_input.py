"""Sends a running mesh generated bad requests and positions, while a good caller checks its own answers.

Numba checks bounds throughout, so that input which reached a kernel unchecked would raise, and not corrupt.
"""

import argparse
import asyncio
import copy
import json
import os
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from typing import Any

import grpc
import numpy as np
from google.protobuf import json_format

from common import PLAYMESH, Up, Verdict, scratch_run, wait_for
from playmesh.backends.model import Model
from playmesh.rules.base import ROWS
from playmesh_client import AsyncAgentClient, AsyncClient
from playmesh_client._shared import Region
from playmesh_client._wire import INFERENCE_SERVICE, SHARED_BYTES, SHARED_MEMORY, SHARED_OFFSET, SHARED_REGION
from playmesh_client.v1 import agent_pb2
from playmesh_client.v1.inference_pb2 import ModelInferRequest, ModelStreamInferResponse

SETTINGS = ["--set=selfplay.games=16", "--set=trainer.replay_ratio=0", "--set=arena.share=0"]
CALLERS = 16
PATIENCE_SECONDS = 60
# A server that answers with one of these has met something that it did not expect.
CRASHES = {"UNKNOWN", "INTERNAL", "UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED"}
NUMBERS = [-(2**63), -(2**31), -1, 0, 1, 3, 4, 8, 14, 52, 127, 128, 255, 256, 2**31, 2**40, 2**63 - 1]
TEXTS = [
    "",
    " ",
    "AS",
    "as",
    "1S",
    "bid 0",
    "bid 99",
    "bid -1",
    "0",
    "8",
    "pass",
    "a1",
    "E5",
    "I5",
    "T19",
    "\0",
    "٣",
    "../x",
    "x" * 3000,
]
VALUES = [*NUMBERS, *TEXTS, None, True, 0.5, 1e308, [], {}, [[]], [None] * 9, ["AS"] * 14, {"a": {"b": []}}]


def spoil_bytes(data: bytes, rng: random.Random) -> bytes:
    at = rng.randrange(min(len(data), 200) + 1)
    return rng.choice(
        [data[:at], data[:at] + rng.randbytes(rng.randint(1, 4)) + data[at + rng.randint(0, 4) :]]
    )


def spoil_value(value: Any, rng: random.Random) -> Any:
    """One change, at some depth."""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return copy.deepcopy(rng.choice(VALUES))
    value = copy.copy(value)
    one, other = (rng.choice(list(value) if isinstance(value, dict) else range(len(value))) for _ in range(2))
    match rng.randrange(7):
        case 0:
            del value[one]
        case 1:
            value[one], value[other] = value[other], value[one]
        case 2 if isinstance(value, list):
            value.insert(one, value[other])
        case _:
            value[one] = spoil_value(value[one], rng)
    return value


def spoil_position(positions: list[dict[str, Any]], rng: random.Random) -> Any:
    position = rng.choice(positions)
    for _ in range(rng.randint(1, 3)):
        position = spoil_value(position, rng)
    return position


def bad_inference(game: str, features: int, rng: random.Random, region: str = "") -> bytes:
    """`region` names the stream's shared memory, if it has any."""

    def share() -> None:
        del request.raw_input_contents[: rng.randrange(4)]
        tensor.parameters[SHARED_REGION].string_param = rng.choice([region, region, rng.choice(TEXTS)])
        tensor.parameters[SHARED_OFFSET].int64_param = rng.choice([*NUMBERS, 2**25 - 1])
        tensor.parameters[SHARED_BYTES].int64_param = rng.choice([rows * features, rng.choice(NUMBERS)])

    rows = rng.randint(1, 4)
    request = ModelInferRequest(model_name=game, raw_input_contents=[rng.randbytes(rows * features)])
    tensor = request.inputs.add(name=ROWS, datatype="UINT8", shape=[rows, features])
    faults: list[Callable[[], object]] = [
        lambda: setattr(request, rng.choice(["model_name", "model_version", "id"]), rng.choice(TEXTS)),
        lambda: setattr(tensor, "name", rng.choice(TEXTS)),
        lambda: setattr(tensor, "datatype", rng.choice(["", "FP32", "BYTES", "INT8", "BOOL", "uint8"])),
        lambda: tensor.shape.__setitem__(
            slice(rng.randrange(3), None), rng.choices(NUMBERS, k=rng.randrange(4))
        ),
        lambda: request.raw_input_contents.__setitem__(
            slice(None), [rng.randbytes(rng.randrange(999))] * rng.randrange(3)
        ),
        lambda: tensor.contents.uint_contents.extend(
            rng.choices([0, 255, 256, 2**32 - 1], k=rows * features)
        ),
        lambda: request.inputs.add().CopyFrom(tensor),
        share,
        lambda: request.outputs.add(name=rng.choice(TEXTS)),
        lambda: setattr(request.parameters["priority"], "int64_param", rng.choice(NUMBERS)),
        lambda: setattr(request.parameters["timeout"], "string_param", rng.choice(TEXTS)),
    ]
    for fault in rng.choices(faults, k=rng.randint(1, 3)):
        fault()
    data = request.SerializeToString()
    return spoil_bytes(data, rng) if rng.random() < 0.15 else data


def bad_agent_call(positions: list[dict[str, Any]], rng: random.Random) -> tuple[str, bytes]:
    if rng.random() < 0.5:
        method, request = "Move", agent_pb2.MoveRequest(simulations=rng.choice([0, 0, 1, 7, 2**32 - 1]))
        if rng.random() < 0.1:
            request.seconds = rng.choice([-1, 0, float("nan"), float("inf"), 1e-300])
    else:
        method, request = "Encode", agent_pb2.EncodeRequest(worlds=rng.choice([0, 1, 3, 1025, 2**32 - 1]))
    while True:
        try:
            json_format.ParseDict(spoil_position(positions, rng), request.position)
            break
        except (json_format.ParseError, TypeError, ValueError):  # the message's own types forbid it
            request.position.Clear()
    data = request.SerializeToString()
    return method, spoil_bytes(data, rng) if rng.random() < 0.15 else data


class Storm:
    """Some changes leave a request valid. Those are counted apart, and do not count towards the total."""

    def __init__(self, up: Up, game: str, positions: list[dict[str, Any]], rng: random.Random) -> None:
        self._up, self._game, self._positions, self._rng = up, game, positions, rng
        self._model = Model(up.run.models.file(game, 1))
        self._features = self._model.inputs[0].shape[1]
        self.outcomes: dict[str, Counter[str]] = {
            way: Counter() for way in ("unary", "stream", "agent", "analyse")
        }
        self.good, self.wrong, self.over = 0, 0, False

    def refused(self, way: str) -> int:
        return self.outcomes[way].total() - self.outcomes[way]["OK"]

    async def unary(self, way: str, channel: grpc.aio.Channel, count: int) -> None:
        while self.refused(way) < count:
            if way == "agent":
                method, data = bad_agent_call(self._positions, self._rng)
                path = f"/playmesh.v1.AgentService/{method}"
            else:
                method = self._rng.choice(
                    ["ModelInfer"] * 7 + ["ModelMetadata", "ModelConfig", "ModelStatistics"]
                )
                path, data = (
                    f"/{INFERENCE_SERVICE}/{method}",
                    bad_inference(self._game, self._features, self._rng),
                )
            try:
                await channel.unary_unary(path)(data, timeout=PATIENCE_SECONDS)
                self.outcomes[way]["OK"] += 1
            except grpc.aio.AioRpcError as error:
                self.outcomes[way][error.code().name] += 1
                if error.code().name in CRASHES:
                    print(f"       {path} {data!r:.300}: {error.details()}")

    async def stream(self, channel: grpc.aio.Channel, count: int) -> None:
        while self.refused("stream") < count:
            call = channel.stream_stream(f"/{INFERENCE_SERVICE}/ModelStreamInfer")(
                timeout=PATIENCE_SECONDS, metadata=((SHARED_MEMORY, "1"),)
            )
            region = Region.offered((await call.initial_metadata())[SHARED_MEMORY])._name
            requests = [bad_inference(self._game, self._features, self._rng, region) for _ in range(200)]
            for request in requests:
                await call.write(request)
            await call.done_writing()
            answers = [ModelStreamInferResponse.FromString(answer) async for answer in call]
            self.outcomes["stream"].update(
                answer.error_message.partition(":")[0] or "OK" for answer in answers
            )
            self.outcomes["stream"].update(["UNKNOWN"] * (len(requests) - len(answers)))

    def analyse(self, count: int) -> None:
        while self.refused("analyse") < count:
            lines = [json.dumps(spoil_position(self._positions, self._rng)).encode() for _ in range(count)]
            lines = [spoil_bytes(line, self._rng) if self._rng.random() < 0.15 else line for line in lines]
            lines = [
                b"[" * 60_000,
                b"9" * 10_000,
                b" x" * 10**6,
                *(b"[]" if not line.strip() else line for line in lines),
            ]
            command = [*PLAYMESH, "analyse", f"--run-dir={self._up.run.path}", "--simulations=8"]
            text = b"\n".join(line.replace(b"\n", b"?") for line in lines)
            answers = subprocess.run(
                command, input=text, stdout=subprocess.PIPE, timeout=900
            ).stdout.splitlines()
            self.outcomes["analyse"].update("refused" if "error" in json.loads(a) else "OK" for a in answers)
            self.outcomes["analyse"].update(["UNKNOWN"] * abs(len(lines) - len(answers)))

    async def good_caller(self) -> None:
        """Its rows share batches with the storm's. Answers must be the model's own, and moves constant."""
        rng, first = np.random.default_rng(0), {}
        async with (
            AsyncClient(self._up.address("inference"), timeout=PATIENCE_SECONDS) as client,
            AsyncAgentClient(self._up.address("agent"), timeout=PATIENCE_SECONDS) as agent,
        ):
            while not self.over:
                rows = rng.integers(17, size=(rng.integers(1, 9), self._features), dtype=np.uint8)
                got = (await client.infer(self._game, {ROWS: rows})).outputs.values()
                expected = self._model.run({ROWS: rows})
                self.wrong += not all(
                    np.allclose(a, b, atol=1e-4) for a, b in zip(got, expected, strict=True)
                )
                policy = (await agent.move(self._positions[index := rng.integers(8)], simulations=0)).policy
                before = first.setdefault(index, policy)
                self.wrong += any(abs(policy.get(action, 9) - before[action]) > 1e-4 for action in before)
                self.good += 2

    async def blow(self, count: int) -> None:
        good = asyncio.create_task(self.good_caller())
        async with (
            grpc.aio.insecure_channel(self._up.address("inference")) as inference,
            grpc.aio.insecure_channel(self._up.address("agent")) as agent,
        ):
            await asyncio.gather(
                self.stream(inference, count),
                *(self.unary("unary", inference, count) for _ in range(CALLERS)),
                *(self.unary("agent", agent, count) for _ in range(CALLERS)),
            )
        await asyncio.to_thread(self.analyse, count)
        self.over = True
        await good


def real_positions(up: Up, rng: random.Random) -> list[dict[str, Any]]:
    """Stored games cut short, some with the other hands unknown. The first eight are openings."""
    output = subprocess.check_output([*PLAYMESH, "games", f"--run-dir={up.run.path}"])
    games = [json.loads(line) for line in output.splitlines()]
    positions = []
    for number, game in enumerate(rng.choices(games, k=2000)):
        turn = rng.randrange(len(game["actions"])) if number >= 8 else 0
        position = {key: game[key] for key in ("game", "setup") if key in game} | {
            "actions": game["actions"][:turn]
        }
        if number >= 8 and "setup" in game and rng.random() < 0.5:
            hands = [hand if rng.random() < 0.6 else None for hand in game["setup"]["hands"]]
            position["setup"] = game["setup"] | {"hands": hands}
        positions.append(position)
    return positions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--game", default="blob")
    parser.add_argument("--seed", type=int, default=0)
    arguments, verdict = parser.parse_args(), Verdict()
    rng = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as cache, scratch_run() as run:
        os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": cache}
        with Up(run, [f"--game={arguments.game}", *SETTINGS], 600 + arguments.count / 50) as up:
            wait_for(lambda: run.chunks.listing().games > 30 and run.find_address("agent", ":0"), "games")
            storm = Storm(up, arguments.game, real_positions(up, rng), rng)
            asyncio.run(storm.blow(arguments.count // 4))
            verdict.check(up.stop() == 0 and "restarting" not in run.log_file.read_text(), "no service died")
        verdict.check("Traceback" not in run.log_file.read_text(), "no traceback was logged")
    for way, outcomes in storm.outcomes.items():
        verdict.check(
            not CRASHES & outcomes.keys(), f"{way}: {storm.refused(way):,} refused; {dict(outcomes)}"
        )
    verdict.check(
        storm.good and not storm.wrong,
        f"{storm.wrong} of the good caller's {storm.good:,} answers were wrong",
    )
    verdict.exit()


if __name__ == "__main__":
    main()
