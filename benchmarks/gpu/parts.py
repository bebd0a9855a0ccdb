"""The parts of the proof: what each runs, and how its figures read."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# Targets.
GPU_BUSY, SHARE_OF_MODEL_ALONE, LOST_TO_SWAPS, TIME_IN_STEPS = 0.7, 0.8, 0.03, 0.9
WORKLOADS = {"blob": "blobnet", "othello": "resnet-large"}
# For a software adapter, which does from one to a few hundred rows a second.
SMALL = (
    "selfplay.games=12",
    "search.worlds=1",
    "search.simulations=2",
    "search.candidates=0",
    "trainer.batch=16",
)


class Part(NamedTuple):
    name: str
    arguments: list[str]  # for Python
    seconds: float  # at most
    read: Callable[[dict], tuple[str, bool]]  # its figures in a line, and whether they meet the targets


def _script(name, *options):
    return [str(Path(__file__).with_name(f"{name}.py")), *options]


def _settings(*assignments):
    return [f"--set={assignment}" for assignment in assignments]


def _only(networks):
    return ["--networks", *networks] if networks else []


def doctor():
    def read(result):
        return f"{sum(check['status'] == 'ok' for check in result['checks'])} checks passed", True

    ports = (f"{service}.address=127.0.0.1:0" for service in ("inference", "agent", "exporter"))
    return Part("doctor", ["-m", "playmesh", "doctor", "--json", *_settings(*ports)], 90, read)


def parity(device, small, networks=()):
    def read(result):
        worst = {}
        for found in result["results"]:
            precision = "fp16" if "fp16" in found["ran"] else "fp32"
            worst[precision] = max(worst.get(precision, 0), found["error"])
        text = ", ".join(f"{precision} within {error:.1e}" for precision, error in worst.items())
        refusals = [found["why"] for found in result["results"] if found["why"]]
        return text + (f"; fp16 was turned off {len(refusals)} times" if refusals else ""), True

    options = [*_settings(f"inference.device={device}"), *["--batch=2"] * small, *_only(networks)]
    return Part(f"parity, {device}", _script("parity", *options), 120, read)


def swaps(device, small, networks=()):
    def read(result):
        name = max(result, key=lambda name: result[name]["share_lost"])
        lost = result[name]["share_lost"]
        return f"at most {lost:.1%} of serving time lost ({name})", lost <= LOST_TO_SWAPS

    options = [*_settings(f"inference.device={device}"), "--seconds=0.5", f"--rounds={1 if small else 2}"]
    return Part(f"swaps, {device}", _script("swaps", *options, *_only(networks)), 90, read)


def bench(device, small, game):
    def read(result):
        busy, share = result["gpu_utilization"], result["share_of_ceiling"]
        text = f"{result['evaluations_per_second']:,.0f} evaluations/s, {share:.0%} of the model alone"
        met = game == "blob" or busy is None or busy >= GPU_BUSY
        met &= game != "othello" or share >= SHARE_OF_MODEL_ALONE
        return text + ("" if busy is None else f", GPU {busy:.0%} busy"), met

    network = WORKLOADS.get(game, "board")
    chosen = _settings(f"inference.device={device}", f"game.name={game}", f"network.name={network}")
    command = ["-m", "playmesh", "bench", "--quick", "--json", "--seconds=2", *chosen]
    return Part(f"bench, {game}, {network}, {device}", command + _settings(*SMALL * small), 90, read)


def steps(trainer_device, small, game):
    def read(result):
        text = f"{result['steps_per_second']:,.1f} steps/s of {result['batch']:,} on {result['device']}"
        return f"{text}, {result['share_in_steps']:.0%} of the time in steps", (
            result["share_in_steps"] >= TIME_IN_STEPS
        )

    chosen = [f"trainer.device={trainer_device}", f"game.name={game}", f"network.name={WORKLOADS[game]}"]
    chosen += ["trainer.batch=16"] * (small or trainer_device == "cpu")
    return Part(f"trainer, {WORKLOADS[game]}", _script("steps", "--seconds=4", *_settings(*chosen)), 50, read)


def learning(device, trainer_device, small):
    def read(result):
        margin, interval = result["margin_over_version_1"], result["margin_ci95"]
        text = f"{result['games']:,} games; {margin:+.2f} ±{interval:.2f} points over version 1"
        return text, margin > interval

    chosen = _settings(f"inference.device={device}", f"trainer.device={trainer_device}", *SMALL * small)
    return Part(f"a minute of Blob, {device}", _script("learning", *chosen), 120, read)


def scaling(device, small):
    def read(result):
        rates = (f"{s['selfplay_processes']}: {s['evaluations_per_second']:,}" for s in result["steps"])
        return f"evaluations/s by self-play processes, {'; '.join(rates)}", True

    chosen = _settings(f"inference.device={device}", *SMALL * small)
    return Part(f"scaling, {device}", _script("scaling", "--seconds=2", *chosen), 80, read)
