"""Runs the measurements within the time allowed, and writes the settings file."""

import contextlib
import json
import math
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from playmesh.config import resolve, sources
from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.hardware import adapters, machine, memory, placement
from playmesh.launch import lifetime, slurm
from playmesh.models import resources
from playmesh.store import files
from playmesh.store.out_files import check_replaceable
from playmesh.store.run_config import Config
from playmesh.telemetry.activity import Activity, bottleneck
from playmesh.tuning import trial_mesh
from playmesh.tuning.tune import model_sweep, printing
from playmesh.tuning.tune.hill_climb import WORTHWHILE, HillClimb, Values
from playmesh.tuning.workload import Workload, asked_for, fresh_model

HEADER = "# Written by `playmesh tune`"
FULL_SECONDS = 300  # with less, every measurement is shortened in proportion
ROUNDS = 3
# Shares of the time by which the search for settings must end, and then their comparison.
SEARCH_END, COMPARISON_END = 0.55, 0.8
MEMORY_MARGIN = 1.5
TUNED = (
    *(f"selfplay.{key}" for key in ("processes", "games")),
    *(
        f"inference.{key}"
        for key in ("processes", "threads", "max_batch", "max_wait_ms", "padding", "cuda_graphs")
    ),
)


class Tuning:
    def __init__(self, workload: Workload, seconds: float, began: float, step: Callable[[str], None]) -> None:
        self._yours, self._step = workload, step
        self._began, self._seconds, self._scale = began, seconds, min(seconds / FULL_SECONDS, 1)
        assert workload.measured
        self._game, chosen = workload.measured.game(), workload.measured.settings.game
        measured = workload.measured.calibration  # a blank one, for a run of format 1
        measured, here = (
            measured if measured and measured.subject else None,
            machine.for_defaults(workload.measured.layer),
        )
        usual = resolve.defaults(chosen.name, chosen.options, measured, here).flat()
        self.defaults = {key: usual[key] for key in TUNED}
        self._settings = resolve.without_run(workload.changed(self.defaults).options())
        self._plan = resources.plan(self._settings)
        self._start = {
            **self.defaults,
            "selfplay.processes": self._plan.selfplay_processes,
            "selfplay.games": self._plan.games,
            "inference.processes": len(self._plan.inference),
        }
        self._gpus: list[str] = []  # that the defaults' inference uses
        self._longest_trial = 0.0
        self.found: dict[str, Any] = {"skipped": [], "crossing": None}

    def _left(self, share: float) -> float:
        return self._began + share * self._seconds - time.monotonic()

    def measure_model(self, file: Path) -> None:
        game, allocation = self._game, self._plan.inference[0]
        allocations = {"cpu": placement.Allocation(self._plan.pools[placement.ACTING].cores)}
        if allocation.gpu:
            second_choice = (
                adapters.on_card(allocation.gpu) if self._settings.inference.device == "auto" else []
            )
            allocations |= {
                gpu.name: allocation._replace(gpu=gpu) for gpu in (allocation.gpu, *second_choice)
            }
        devices = self.found["devices"] = {}
        self.found["verdict"] = (
            f"There is no GPU to compare: {allocation.no_gpu or 'inference.device is cpu'}."
        )
        for name, where in allocations.items():
            if len(devices) == 2:
                break
            try:
                devices[name] = model_sweep.measure(
                    file, game, where, max(0.3 * self._scale, 0.02), self._step
                )
            except PlaymeshError as error:
                if name == "cpu":
                    raise
                self.found["verdict"] = f"{name} cannot work: {error}. See `playmesh doctor`."
        if len(devices) == 2:
            cpu, gpu = ({b["batch"]: b["rows_per_second"] for b in d["batches"]} for d in devices.values())
            self.found["crossing"] = crossing = model_sweep.crossing(cpu, gpu)
            self.found["verdict"] = model_sweep.verdict(crossing, self._plan.rows_per_request(self._settings))

    def _trial(self, values: Values) -> float | None:
        began, changed = time.monotonic(), {k: v for k, v in values.items() if v != self._start.get(k)}
        name = ", ".join(f"{key}={value}" for key, value in changed.items()) or "the defaults"
        if self._longest_trial and self._left(SEARCH_END) < self._longest_trial:
            self._skip(f"{name}: {printing.NO_TIME}")
            return None
        self._step(name)
        try:
            with trial_mesh.started(self._yours.changed(values)) as mesh:
                mesh.warm_up(4 * self._scale)
                if not changed:
                    self._gpus = mesh.gpus_in_use(service="inference")
                return _rate(mesh.measure(3 * self._scale))
        except PlaymeshError as error:
            if not changed:
                raise
            self._skip(f"{name}: {error}")
            return None
        finally:
            self._longest_trial = max(min(time.monotonic() - began, 15), self._longest_trial)

    def _skip(self, what: str) -> None:
        if what not in self.found["skipped"]:
            self.found["skipped"].append(what)

    def search(self) -> Values:
        plan, found, cores = self._plan, self.found, self._plan.pools[placement.ACTING].cores
        climb = HillClimb(self._trial, self._start)
        climb.rate({})
        found["single_process"] = climb.rate({"selfplay.processes": 1, "inference.processes": 1})
        found["selfplay_processes"] = climb.scale(cores, lambda count: {"selfplay.processes": count})

        def servers(count: int) -> Values:
            callers = count * math.ceil(climb.best["selfplay.processes"] / count)
            return {"inference.processes": count, "selfplay.processes": callers}

        found["inference_processes"] = climb.scale(max(len(self._gpus), cores // 4, 1), servers)
        sizes = sorted(
            {min(max(int(plan.games * factor), 1), 65_536) for factor in (1 / 16, 1 / 4, 1 / 2, 1, 2)}
        )
        found["games"] = climb.vary("selfplay.games", sizes)
        knee = (
            found["devices"].get(self._gpus[0] if self._gpus else "cpu", {}).get("knee", placement.CPU_BATCH)
        )
        climb.choose(
            {"inference.max_batch": factor * knee} for factor in (1, 4, 8) if factor * knee <= 65_536
        )
        if self._gpus:
            climb.choose([{"inference.cuda_graphs": True}] * self._gpus[0].startswith("cuda"))
        else:
            workers = cores // climb.best["inference.processes"]
            climb.choose([{"inference.threads": workers // 2}] * (workers > 1))
        found["trials"] = [{"settings": values, "rows_per_second": rate} for values, rate in climb.trials]
        return self.defaults | {key: value for key, value in climb.best.items() if value != self._start[key]}

    def compare(self, tuned: Values) -> Values:
        """Meshes take turns, so that the machine's drift hits all alike. A lucky trial is found out here."""
        self._step("yours, the defaults and the tuned settings, in turns")
        named = {
            "tuned": tuned,
            "defaults": self.defaults,
            "yours": {k: self._yours.values[k] for k in TUNED},
        }
        distinct = {json.dumps(values): values for values in named.values()}
        rates: dict[str, list[float]] = {key: [] for key in distinct}
        with contextlib.ExitStack() as stack:
            running: dict[str, trial_mesh.Mesh] = {}
            for key, values in distinct.items():
                try:
                    mesh = stack.enter_context(trial_mesh.started(self._yours.changed(values)))
                    mesh.warm_up(4 * self._scale)
                except PlaymeshError as error:
                    if values != named["yours"] or not running:
                        raise
                    self._skip(f"your settings: {error}")
                    continue
                mesh.pause()
                running[key] = mesh
            seconds = min(self._left(COMPARISON_END) / ROUNDS / len(running) - 1, 5)
            for _ in range(ROUNDS if seconds > 0 else 1):
                for key, mesh in running.items():
                    mesh.resume()
                    rates[key].append(_rate(mesh.measure(seconds)))
                    mesh.pause()
        medians = {name: median(rates[json.dumps(values)] or [0]) for name, values in named.items()}
        winner = surely_best({name: rates[json.dumps(values)] for name, values in named.items()})
        self.found["comparison"] = medians | {"tuned": medians[winner]}
        return named[winner]

    def worth_writing(self, tuned: Values) -> Values:
        """Any number of games that is given is played from the start, and the default suits an old run."""
        key, yours = "selfplay.games", self._yours.measured
        if yours and key not in yours.chosen and tuned[key] in (self.defaults[key], self._start[key]):
            return {other: value for other, value in tuned.items() if other != key}
        return tuned

    def train(self, tuned: Values, games: int) -> None:
        self._step("the whole mesh, with training on")
        workload = self._yours.changed(tuned)
        with trial_mesh.started(workload, ("trainer", "arena", "agent", *trial_mesh.PLAYING)) as mesh:
            warm = mesh.warm_up(self._left(0.95) / 3)
            # The trainer's backlog takes a while to build up, and only then holds self-play back.
            time.sleep(max(min(self._left(0.95) / 2, 20), 0))
            activity = mesh.measure(min(self._left(0.95), 20))
            cards, settings = mesh.gpus_in_use(), mesh.settings
        self.found["training"] = {**activity._asdict(), "bottleneck": bottleneck(activity)._asdict()}
        size = 1e6 * sum(activity.memory_mb.values()) + memory.window_bytes(settings, self._game)
        rate = activity.games_per_minute if warm else 0
        self.found["request"] = {
            "games": games,
            "cores": min(math.ceil(sum(activity.service_cores.values()) / 0.8), machine.cores()),
            "memory_gb": math.ceil(MEMORY_MARGIN * size / 2**30),
            "gpus": len(cards),
            "games_per_minute": round(rate, 1),
            "minutes": slurm.minutes_for(games, rate) if rate else None,
        }


def surely_best(turns: Mapping[str, Sequence[float]]) -> str:
    """Yours give way to the defaults, and either to the tuned settings, only for a gain that is not noise."""
    best, *others = (name for name in ("yours", "defaults", "tuned") if turns[name])
    for name in others:
        gains = [rate / max(earlier, 1e-9) for rate, earlier in zip(turns[name], turns[best], strict=True)]
        best = name if min(gains) > 1 and median(gains) > WORTHWHILE else best
    return best


def _rate(activity: Activity) -> float:
    """The cache's answers count, or settings that miss it would look quicker."""
    return activity.evaluations_per_second + activity.cached_per_second


def _write(out: Path, asked: Config, tuned: Mapping[str, Any]) -> None:
    """With the user's other settings, since `--config` takes the place of playmesh.toml."""
    values = {key: value for key, value in asked.settings.flat().items() if key in asked.chosen}
    values.pop("trainer.init_from", None)  # it is for one run only
    about = "{cores} cores of {cpu}".format_map(machine.describe())
    files.write(out, f"{HEADER} for {about}.\n\n{sources.as_toml(values | dict(tuned))}".encode())


def main(options: Options, out: Path, games: int, seconds: float, as_json: bool) -> None:
    began, console = time.monotonic(), Console(stderr=True, highlight=False, markup=False)
    lifetime.on_stop(lambda: sys.exit(1))  # by way of the clean-up below: the services may be paused
    lifetime.suspend_with_children()
    if not out.parent.is_dir():
        raise InputError(f"--out: there is no folder {out.parent}")
    check_replaceable(out, HEADER, "from playmesh tune")
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with (
        tempfile.TemporaryDirectory(prefix="playmesh-") as name,
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task, folder = bar.add_task("preparing the model", total=seconds), Path(name)

        def step(what: str) -> None:
            bar.update(task, completed=time.monotonic() - began, description=what)
            if not console.is_terminal:
                console.print(f"{time.monotonic() - began:3.0f} s  {what}", soft_wrap=True)

        asked = asked_for(options, folder / "none")
        settings = asked.settings
        resources.plan(settings)
        if versions := asked.run.models.usable_versions(settings.game.short_name):
            model = asked.run.models.file(settings.game.short_name, versions[-1]).read_bytes()
        else:
            model = fresh_model(
                asked.game(),
                settings.network.name,
                settings.trainer.seed,
                folder,
                settings.network.options,
            )
        (file := folder / "model.onnx").write_bytes(model)
        tuning = Tuning(Workload(settings.flat(), model, asked), seconds, began, step)
        tuning.measure_model(file)
        tuned = tuning.compare(tuning.search())
        _write(out, asked, written := tuning.worth_writing(tuned))
        try:
            tuning.train(tuned, games)
        except PlaymeshError as error:
            raise type(error)(
                f"{out} was written, but then the trial with training on failed: {error}"
            ) from None
        request = tuning.found["request"]
        sizes = {f"slurm.{key}": request[key] for key in ("cores", "memory_gb", "gpus", "games_per_minute")}
        _write(out, asked, {**written, **sizes})
    result = {
        "kind": "tune",
        "workload": f"{settings.game.name} with {settings.network.name}",
        "weights": f"version {versions[-1]}" if versions else "random weights",
        "hardware": machine.describe(),
        **tuning.found,
        "settings": tuned,
        "defaults": tuning.defaults,
        "out": str(out),
        "run_dir": options.run_dir and str(options.run_dir),
        "seconds": round(time.monotonic() - began),
    }
    if as_json:
        print(json.dumps(result))
    else:
        printing.show(result)
