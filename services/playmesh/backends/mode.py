"""The ways in which a model can be run."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

SWITCHES = ("padding", "compact", "nhwc", "cuda_graphs")
OPTIONS = ("fp16", "tf32", "int8", *SWITCHES)
SIZES_IN_A_DOUBLING, LEAST_STEP = 8, 8


class Mode(NamedTuple):
    max_batch: int
    gpu_bytes: int = 0  # the most that the model's session may take on a GPU
    precision: str = "fp32"
    padding: bool = False
    cuda_graphs: bool = False  # needs CUDA and padding
    alone: bool = False  # each request is a call of its own, of any size, with no padding
    compact: bool = False  # the device unpacks bits and picks columns; needs padding
    nhwc: bool = False  # convolutions have their channels last
    swapped: bool = True  # later versions will want its session, so the weights are inputs

    def options(self) -> list[str]:
        """Those that are on."""
        return [self.precision] * (self.precision != "fp32") + [s for s in SWITCHES if getattr(self, s)]

    def sizes(self) -> list[int]:
        """To pad to. From 64 rows on, padding is at most a ninth of a batch."""
        sizes = [1]
        while (size := sizes[-1]) < self.max_batch:
            step = max(2 ** (size.bit_length() - 1) // SIZES_IN_A_DOUBLING, min(size, LEAST_STEP))
            sizes.append(min(size + step, self.max_batch))
        return sizes

    def and_plainer(self, has_tf32: bool) -> Iterator["Mode"]:
        """This mode, then with options off: those first whose loss costs least."""
        precisions = [self.precision, *["tf32"] * (has_tf32 and self.precision == "fp16"), "fp32"]
        ways = itertools.product(
            precisions, (self.nhwc, False), (self.compact, False), (self.cuda_graphs, False)
        )
        modes = [
            self._replace(precision=precision, nhwc=nhwc, compact=compact, cuda_graphs=graphs)
            for precision, nhwc, compact, graphs in ways
        ]
        return iter(dict.fromkeys([*modes, modes[-1]._replace(padding=False)]))
