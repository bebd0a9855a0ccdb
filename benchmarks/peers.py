"""Simulations a second: the whole mesh beside mctx with pgx, and OpenSpiel's Python search.

All play games with PUCT and the same weights, in float32. At Connect Four, that is an MLP of 2 residual
blocks, 128 wide, on the raw board. At Go, it is the default network for two cores.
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

from playmesh.config import sources
from playmesh.games.connect_four.game import CELLS, COLUMN, COLUMNS, ROWS, STRIDE, ConnectFour
from playmesh.hardware import machine
from playmesh.tuning import trial_mesh
from playmesh.tuning.workload import Workload, asked_for, fresh_model

SECONDS, ROUNDS = 3, 3
MESH_SECONDS = 12  # it counts simulations only at the end of a move, and those come seconds apart
LIKE_FOR_LIKE = (
    "search.proofs=false",
    "method.name=puct",
    "selfplay.cache_mb=0",
    "selfplay.fast_moves=0",
    "selfplay.resign=never",
)
HERE = Path(__file__).parent


class RawConnectFour(ConnectFour):
    board_shape = None

    def features(self):
        row = np.empty(2 * CELLS, np.uint8)
        for side, stones in enumerate((self.own, self.other)):
            packed = 0
            for column in range(COLUMNS):
                packed |= (stones >> STRIDE * column & COLUMN) << ROWS * column
            for cell in range(CELLS):
                row[side * CELLS + cell] = packed >> cell & 1
        return row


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


def compare(python, folder, game, simulations):
    is_go, own = game == "go_9x9", [f"search.simulations={simulations}", *LIKE_FOR_LIKE]
    name = "go" if is_go else "peers:RawConnectFour"
    asked = asked_for(sources.Options(game=name, assignments=own), folder / "none")
    network = asked.settings.network
    model = fresh_model(asked.game(), network.name, 0, folder / f"{game}-{simulations}", network.options)
    workload = Workload(asked.settings.flat(), model, asked)
    (file := folder / "model.onnx").write_bytes(model)
    with contextlib.ExitStack() as stack:
        arguments, cores = (file, simulations, game), machine.cores()
        peers = {
            "mctx": Peer(stack, python, "mctx", 1, *arguments),
            # One process does not always keep every core busy.
            "mctx, a process per core": Peer(stack, python, "mctx", cores, *arguments),
        }
        if not is_go:
            peers["OpenSpiel, a process per core"] = Peer(stack, python, "open_spiel", cores, *arguments)
        mesh = stack.enter_context(trial_mesh.started(workload))
        mesh.warm_up(20)
        turns = []
        for _ in range(ROUNDS):
            mesh.resume()
            ours = mesh.measure(MESH_SECONDS).simulations_per_second
            mesh.pause()
            turns.append([ours, *(peer.measure() for peer in peers.values())])
    ours = median(turn[0] for turn in turns)
    print(f"{game}, {simulations} simulations a move: the mesh does {ours:,.0f} a second")
    for index, (name, peer) in enumerate(peers.items(), 1):
        rate, ratio = median(turn[index] for turn in turns), median(turn[0] / turn[index] for turn in turns)
        print(
            f"  {name:30}{rate:10,.0f}, so the mesh is {ratio:.1f} times it ({', '.join(peer.notes)})",
            flush=True,
        )


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HERE)]))
    with tempfile.TemporaryDirectory(prefix="playmesh-") as name:
        for case in (("connect_four", 64), ("connect_four", 250), ("go_9x9", 32)):
            compare(sys.argv[1], Path(name), *case)
