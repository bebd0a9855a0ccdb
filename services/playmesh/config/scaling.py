"""Fits the defaults to the machine. A game's own, and the measured ones, are for two cores and no card."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

GB = 2**30
CARD_GAIN = 4  # times the positions that a core supplies, once the model runs elsewhere
CORES_FOR_A_CARD = 32  # more would only wait for it
MOST_BATCH, ROWS_FOR_A_GB = 4096, 256  # in a step; of a card's memory
MOST_RATE_GAIN = 2
WINDOW_SHARE = 0.25  # of the memory
FEWEST_POSITIONS, MOST_POSITIONS = 1000, 10**8  # as `trainer.window` allows
# Width and depth of the networks that are fitted: by the fewest cores, and with a card.
CPU_SIZES = {"board": {1: (32, 3), 6: (48, 4), 16: (64, 5)}}
GPU_SIZES = {"board": (96, 8), "sparse": (256, 2)}


class Machine(NamedTuple):
    cores: int = 2
    memory_bytes: int = 16 * GB
    cards: tuple[int, ...] = ()  # the memory of each that both inference and the trainer can use

    @property
    def supply(self) -> float:
        """The positions that self-play makes here, as a multiple of those on two cores."""
        if self.cards:
            return CARD_GAIN * min(self.cores, CORES_FOR_A_CARD * len(self.cards)) / 2
        return max(self.cores / 2, 1)

    def __str__(self) -> str:
        return f"{self.cores} cores and {len(self.cards) or 'no'} GPU{'s' * (len(self.cards) > 1)}"


TWO_CORES = Machine()


def window(usual: float, machine: Machine, example_bytes: int) -> int:
    """It then holds as many minutes of play, as far as memory allows."""
    fitting = WINDOW_SHARE * machine.memory_bytes / example_bytes
    return int(max(min(usual * machine.supply, fitting, MOST_POSITIONS), FEWEST_POSITIONS))


def batch(usual: int, machine: Machine) -> int:
    """A larger supply goes partly into larger steps, and partly into more. A card prefers the larger."""
    wanted, most = usual << int(math.log2(machine.supply) / 2), MOST_BATCH
    if machine.cards:
        fitting = ROWS_FOR_A_GB * max(round(max(machine.cards) / GB) or 8, 1)  # a card may report no size
        wanted, most = 2 * wanted, min(most, 1 << int(math.log2(fitting)))
    return max(min(wanted, most), usual)


def trainer_defaults(
    usual: Mapping[str, Any], machine: Machine, example_bytes: int, scales_batch: bool, scales_rate: bool
) -> dict[str, Any]:
    """Those of the trainer's `usual` settings that differ on this machine."""
    rows = batch(usual["batch"], machine) if scales_batch else usual["batch"]
    gain = rows / usual["batch"]
    rate = usual["learning_rate"] * (min(math.sqrt(gain), MOST_RATE_GAIN) if scales_rate else 1)
    fitted = {
        "batch": rows,
        "window": window(usual["window"], machine, example_bytes),
        "window_start": min(int(usual["window_start"] * gain), MOST_POSITIONS),
        "learning_rate": min(float(f"{rate:.3g}"), 1) if rate != usual["learning_rate"] else rate,
    }
    return {f"trainer.{key}": value for key, value in fitted.items() if value != usual[key]}


def network_size(name: str, machine: Machine) -> dict[str, int]:
    """A small one plays more games, which is worth more until it stops learning."""
    sizes = {cores: size for cores, size in CPU_SIZES.get(name, {}).items() if cores <= machine.cores}
    size = GPU_SIZES.get(name, ()) if machine.cards else max(sizes.values(), default=())
    return dict(zip(("network.options.width", "network.options.depth"), size, strict=False))
