"""Simulations a second on Connect Four: the whole mesh beside mctx with pgx, and OpenSpiel's Python search.

All three play games with PUCT and the same weights: an MLP of 2 residual blocks, 128 wide, on the raw board.
They take turns on the same cores. The mesh has its cache and its proofs off. Run it with `make bench-peers`.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from playmesh.api import Shape
from playmesh.config import resolve, sources
from playmesh.games.bitboard import write_bits
from playmesh.games.connect_four import game
from playmesh.games.connect_four.game import CELLS, ConnectFour
from playmesh.hardware import machine
from playmesh.jit import kernel
from playmesh.tuning import trial_mesh
from playmesh.tuning.workload import Workload, fresh_model

SECONDS, ROUNDS = 3, 3
HERE = Path(__file__).parent
packed = game._packed


@kernel
def encode_stones(states):
    rows = np.empty((len(states), 2 * CELLS), np.uint8)
    for index in range(len(states)):
        state = states[index]
        write_bits(rows[index], 0, packed(state.stones[state.mover]), CELLS)
        write_bits(rows[index], CELLS, packed(state.stones[1 - state.mover]), CELLS)
    return rows


class RawConnectFour(ConnectFour):
    shape = Shape(2 * CELLS, 2 * CELLS, 7, 2)

    def encode(self, states):
        return encode_stones(states)


class Peer:
    """Processes that measure for SECONDS whenever they are told to, and are idle otherwise."""

    def __init__(self, stack, python, name, processes, *arguments):
        command = [python, HERE / "peer.py", name, *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.processes = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(processes)]
        self.notes = {process.stdout.readline().strip() for process in self.processes}

    def measure(self):
        for process in self.processes:
            print(SECONDS, file=process.stdin, flush=True)
        return sum(float(process.stdout.readline()) for process in self.processes)


def compare(python, folder, simulations):
    own = [
        "search.proofs=false",
        "search.root_selection=puct",
        "selfplay.cache_mb=0",
        "selfplay.fast_moves=0",
    ]
    own += ["game.name=peers:RawConnectFour", "network.name=mlp", f"search.simulations={simulations}"]
    values = resolve.without_run(sources.Options(game="connect_four")).flat()
    workload = Workload(values | dict(assignment.split("=") for assignment in own), b"")
    game = resolve.without_run(workload.options()).game.create()
    workload = workload._replace(model=fresh_model(game, "mlp", 0, folder))
    (file := folder / "model.onnx").write_bytes(workload.model)
    with contextlib.ExitStack() as stack:
        peers = {
            "mctx": Peer(stack, python, "mctx", 1, file, simulations),
            # One process does not always keep every core busy.
            "mctx, a process per core": Peer(stack, python, "mctx", machine.cores(), file, simulations),
            "OpenSpiel, a process per core": Peer(
                stack, python, "open_spiel", machine.cores(), file, simulations
            ),
        }
        mesh = stack.enter_context(trial_mesh.started(workload))
        mesh.warm_up(20)
        turns = []
        for _ in range(ROUNDS):
            mesh.resume()
            ours = mesh.measure(SECONDS).simulations_per_second
            mesh.pause()
            turns.append([ours, *(peer.measure() for peer in peers.values())])
    print(
        f"{simulations} simulations a move: the mesh does {median(turn[0] for turn in turns):,.0f} a second"
    )
    for index, (name, peer) in enumerate(peers.items(), 1):
        rate, ratio = median(turn[index] for turn in turns), median(turn[0] / turn[index] for turn in turns)
        print(
            f"  {name:30}{rate:10,.0f}, so the mesh is {ratio:.1f} times it ({', '.join(peer.notes)})",
            flush=True,
        )


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HERE)]))
    with tempfile.TemporaryDirectory(prefix="playmesh-") as name:
        for budget in (64, 250):
            compare(sys.argv[1], Path(name), budget)
