"""Runs the benchmark's parts in turn, and prints the result."""

import json
import logging
import signal
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from playmesh.games.base import Array, Game
from playmesh.runtime import backend, config, lifetime, machine
from playmesh.runtime.config import Config, Options
from playmesh.runtime.metrics import SnapshotReader
from playmesh.selfplay.service import COHORTS
from playmesh.tools.bench import ceiling, rivals
from playmesh.tools.bench.mesh import Probe, Rates
from playmesh.tools.processes import Services

log = logging.getLogger(__name__)

ROUNDS = 3
NAIVE_WORKERS = 4
# The workload, where the user's settings are silent.
REFERENCE = {
    "network.name": "blobnet-small",
    "search.worlds": 3,
    "search.simulations": 30,
    "search.candidates": 0,
}


def _scratch_run(options: Options, folder: Path) -> Options:
    """The user's settings, in a throw-away run. A run that is named only lends its settings."""
    asked = config.load(options if options.run_dir else options._replace(run_dir=folder))
    values = asked.settings.flat() | {
        key: value for key, value in REFERENCE.items() if key not in asked.chosen
    }
    values |= {"inference.address": "127.0.0.1:0", "search.schedule": [], "arena.gate": False}
    values |= {"security.tls_cert": "", "security.tls_key": "", "security.token_file": ""}
    return Options(
        folder,
        config=options.config,
        assignments=[f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in values.items()],
    )


def publish_fresh_network(run: Config, game: Game) -> None:
    import torch

    from playmesh import networks
    from playmesh.trainer.publisher import Publisher

    torch.manual_seed(run.settings.trainer.seed)
    network = networks.create(run.settings.network.name, game.shape)
    Publisher(game, network, run.run.models).publish(network)


def real_rows(game: Game) -> Array:
    rng = np.random.default_rng(0)
    states, rows = game.start(64, rng), []
    while len(states):
        rows.append(game.encode(states.compress(game.status(states).mover >= 0)))
        states, status = game.advance(states, game.random_actions(states, rng))
        states = states.compress(status.legal.any(axis=1))
    return rng.permutation(np.concatenate(rows))


def measure(options: Options, seconds: float) -> dict[str, Any]:
    run = config.join(options)
    settings, game = run.settings, run.settings.game.create()
    publish_fresh_network(run, game)
    file, rows = run.run.models.file(game.name, 1), real_rows(game)
    device = backend.choose_device(settings.inference.device).name
    log.info("finding the best arrangement for ONNX Runtime alone")
    finalists = ceiling.finalists(file, device, rows)

    processes, games = settings.selfplay.process_count(), settings.selfplay.game_count(settings.search.worlds)
    stretches: list[Rates] = []
    ceilings: list[float] = []
    with Services(["inference", *["selfplay"] * processes], options) as services:
        probe = Probe(SnapshotReader(run.run.metrics), services)
        log.info("warming up the mesh")
        probe.wait_for_games(processes * games / 2)
        for number in range(1, ROUNDS + 1):
            stretches.append(probe.measure(seconds))
            services.send(signal.SIGSTOP)
            top, arrangement = ceiling.measure(file, device, rows, finalists, seconds)
            ceilings.append(top)
            services.send(signal.SIGCONT)
            log.info(
                "round %d: mesh %.0f, ceiling %.0f evaluations/s",
                number,
                stretches[-1].evaluations_per_second,
                ceilings[-1],
            )

    def rival(name: str, how: rivals.Rival) -> float:
        log.info("measuring %s", name)
        return rivals.evaluations_per_second(how, options, seconds)

    cores = machine.cores()
    baseline = rival("the baseline", rivals.Rival(rivals.own_torch_network, cores, 1))
    in_process = rival(
        "the search in-process", rivals.Rival(rivals.own_onnx_model, cores, max(games // COHORTS, 1))
    )
    with Services(["inference"], options):
        naive = rival("the naive server", rivals.Rival(rivals.naive_client, NAIVE_WORKERS, 1))

    mesh = {
        field: median(getattr(rates, field) for rates in stretches)
        for field in Rates._fields
        if field != "stages"
    }
    evaluations = mesh["evaluations_per_second"]
    finished = sum(rates.games_per_minute for rates in stretches) / 60
    return {
        **mesh,
        "evaluations_per_game": sum(rates.evaluations_per_second for rates in stretches) / finished
        if finished
        else None,
        "speedup_over_baseline": evaluations / baseline,
        "share_of_ceiling": median(
            r.evaluations_per_second / top for r, top in zip(stretches, ceilings, strict=True)
        ),
        "stage_cpu_microseconds": {
            stage: median(r.stages[stage] for r in stretches) for stage in stretches[0].stages
        },
        "evaluations_per_second_of": {
            "baseline": baseline,
            "naive_server": naive,
            "mesh": evaluations,
            "in_process": in_process,
            "ceiling": median(ceilings),
        },
        "ceiling_arrangement": str(arrangement),
        "workload": (
            f"{game.name} with {settings.network.name}, {settings.search.worlds} worlds x "
            f"{settings.search.simulations} simulations, {processes} x {games} games, "
            f"on {device} with {cores} cores"
        ),
    }


def show(result: dict[str, Any]) -> None:
    console, rates = Console(highlight=False, markup=False), result["evaluations_per_second_of"]
    table = Table("", "evaluations/s", "x baseline", "of ceiling", box=None)
    for column in table.columns[1:]:
        column.justify = "right"
    for name, rate in rates.items():
        table.add_row(
            name.replace("_", " "),
            f"{rate:,.0f}",
            f"{rate / rates['baseline']:.1f}",
            f"{rate / rates['ceiling']:.0%}",
        )
    stages = ", ".join(f"{stage} {time:.2f}" for stage, time in result["stage_cpu_microseconds"].items())
    console.print(result["workload"], "", table, "", sep="\n", soft_wrap=True)
    print(f"games/min             {result['games_per_minute']:,.0f}")
    print(f"evaluations per game  {result['evaluations_per_game'] or float('nan'):,.0f}")
    print(f"mean batch            {result['mean_batch']:.0f}")
    print(
        f"share of ceiling      {result['share_of_ceiling']:.0%} "
        f"(median of the rounds; the ceiling at {result['ceiling_arrangement']})"
    )
    print(f"CPU us per evaluation {stages}")
    print(f"ms per request        {result['request_ms']:.1f}, of which queue {result['queue_ms']:.1f}")
    print(f"self-play memory      {result['selfplay_memory_mb']:.0f} MB a process")


def main(options: Options, seconds: float, as_json: bool) -> None:
    lifetime.log_to_stderr("bench")
    lifetime.on_stop(lambda: sys.exit(1))  # by way of the clean-up below: the services may be paused
    with tempfile.TemporaryDirectory(prefix="playmesh-bench-") as folder:
        result = measure(_scratch_run(options, Path(folder)), seconds)
    if as_json:
        print(json.dumps(result))
    else:
        show(result)
