"""One position at a time through the agent service, with one leaf a batch and with the default.

python benchmarks/one_position.py RUN SOLVED_FILE...
"""

import contextlib
import functools
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

from playmesh.config.settings import AgentSettings
from playmesh.models import versions
from playmesh.player import solved
from playmesh.store import run_config
from playmesh.tuning import trial_mesh
from playmesh.tuning.workload import Workload
from playmesh_client import AgentClient, RequestError

SIMULATIONS = 800
TIMED = 40  # positions of each file


def wait_for(mesh):
    while True:
        mesh.measure(0.2)  # which raises if a service has died
        if address := mesh.run.find_address("agent", ":0"):
            with contextlib.suppress(RequestError):
                (agent := AgentClient(address)).move({"actions": []}, simulations=8)
                return agent


def main(run_dir, files):
    own = run_config.as_stored(run_dir)
    game = own.game()
    (names,) = game.action_names(game.start(1, None))
    model = own.run.models.file(game.name, versions.load(game, own.run, "latest").version).read_bytes()
    choices = (1, AgentSettings().leaves)
    with contextlib.ExitStack() as stack:
        workloads = (Workload(own.settings.flat() | {"agent.leaves": leaves}, model) for leaves in choices)
        agents = [
            wait_for(stack.enter_context(trial_mesh.started(w, ["inference", "agent"]))) for w in workloads
        ]
        for file in files:
            positions = [{"actions": list(line.split()[0])} for line in file.read_text().splitlines()]
            outcomes = solved.parse(game, file.read_bytes(), file)

            def answer(agent, position):
                began, move = time.perf_counter(), agent.move(position, simulations=SIMULATIONS)
                return time.perf_counter() - began, names.index(move.action)

            times = [[answer(agent, position)[0] for agent in agents] for position in positions[:TIMED]]
            slow, quick = (1000 * median(column) for column in zip(*times, strict=True))
            # With one leaf, a tree grows the same alone or in a batch, so those can be asked all at once.
            with ThreadPoolExecutor(256) as pool:
                single = [action for _, action in pool.map(functools.partial(answer, agents[0]), positions)]
            several = [answer(agents[1], position)[1] for position in positions]
            errors = [outcomes.errors(np.array(actions)).mean() for actions in (single, several)]
            print(
                f"{file.name}: {slow:.0f} ms with 1 leaf and {quick:.1f} ms with {choices[1]}, "
                f"{slow / quick:.1f} times sooner; errors {errors[0]:.1%} and {errors[1]:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
