"""A model on the CPU: what describes its tensors, and the reference for every other way to run it."""

import re
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort

from playmesh.backends.base import Inputs, SessionOptions, Source, Tensors
from playmesh.backends.cpu import Cpu
from playmesh.backends.errors import ModelError, classified, explained
from playmesh.rules.base import POLICY, ROWS, VALUE

VARIES = -1
LOADS_HOLD_THE_GIL = tuple(map(int, ort.__version__.split(".")[:2])) < (1, 31)
_A_GAMES = [(ROWS, "uint8"), (POLICY, "float32"), (VALUE, "float32")]
_FLOATS = {"float": "float32", "double": "float64"}
_NUMERIC = re.compile(r"tensor\((bool|u?int(?:8|16|32|64)|float16|float|double)\)")


class TensorSpec(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # rows first; VARIES where any size will do

    @classmethod
    def of(cls, tensor: Any) -> "TensorSpec":
        """From one of a session's inputs or outputs."""
        match = _NUMERIC.fullmatch(tensor.type)
        if not match:
            raise ModelError(f"{tensor.name} is a {tensor.type}; only numeric and boolean tensors are served")
        shape = tuple(size if isinstance(size, int) else VARIES for size in tensor.shape)
        return cls(tensor.name, np.dtype(_FLOATS.get(match[1], match[1])), shape)

    def __str__(self) -> str:
        return f"{self.name} {self.dtype} {list(self.shape)}"


class Model:
    """Any number of threads may call `run` at once. With one thread, a call computes on its caller's."""

    def __init__(self, source: Source, threads: int = 1) -> None:
        with explained():
            self._session = Cpu().open(source, SessionOptions(threads=threads))
        self.source = source
        self.inputs = [TensorSpec.of(tensor) for tensor in self._session.get_inputs()]
        self.outputs = [TensorSpec.of(tensor) for tensor in self._session.get_outputs()]
        self.optional_inputs = [  # which have a default
            TensorSpec.of(tensor)
            for tensor in self._session.get_overridable_initializers()
            if _NUMERIC.fullmatch(tensor.type)
        ]
        self.metadata: dict[str, str] = dict(self._session.get_modelmeta().custom_metadata_map)
        self._output_names = [spec.name for spec in self.outputs]

    @property
    def is_a_games(self) -> bool:
        """Whether it takes a game's rows, and gives a policy and values."""
        tensors = [*self.inputs, *self.outputs]
        return (
            "game" in self.metadata
            and [(spec.name, spec.dtype.name) for spec in tensors] == _A_GAMES
            and all(len(spec.shape) == 2 and (self.has_lists or spec.shape[1] != VARIES) for spec in tensors)
        )

    @property
    def has_lists(self) -> bool:
        """A game's rows, and its policy, are then as wide as the legal moves make them."""
        return "lists" in self.metadata

    def run(self, inputs: Inputs) -> Tensors:
        """The outputs, in the order of `self.outputs`."""
        try:
            outputs: Tensors = self._session.run(self._output_names, inputs)
        except Exception as error:
            raise classified(error) from None
        return outputs
