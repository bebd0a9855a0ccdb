"""Loads a model with the options asked for, as far as its answers still match the CPU's in float32."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from playmesh.backends import agreement, compact, graphs, precision, typical
from playmesh.backends.agreement import SAMPLE_ROWS, Sample
from playmesh.backends.base import Run, Source
from playmesh.backends.device import Device
from playmesh.backends.errors import Mismatch, ModelError, OutOfMemory, classified
from playmesh.backends.mode import Mode
from playmesh.backends.model import VARIES, Model
from playmesh.backends.sessions import SharedSession
from playmesh.backends.typical import Positions

SWAP_ROWS = 16

# A GPU's sessions that later versions can use, by their graph and mode.
Built = Mapping[tuple[bytes, Mode], SharedSession]
NOTHING_BUILT: Built = {}


class Loaded(NamedTuple):
    run: Run  # of up to `mode.max_batch` rows, plain or compact, from any thread
    mode: Mode
    next_mode: Mode  # to ask of the next version, whose weights may suit a precision that these did not
    lost: Sequence[str] = ()  # the options that failed
    fault: ModelError | None = None  # why the mode is less than was asked for
    built: Built = NOTHING_BUILT
    on_cpu: Mapping[str, int] = {}  # the nodes that a GPU has left to the CPU, by operator


def load(
    file: Path,
    reference: Model,
    mode: Mode,
    device: Device,
    earlier: Built = NOTHING_BUILT,
    positions: Positions | None = None,
) -> Loaded:
    """`reference` is the file on the CPU. Raises ModelError if the device disagrees with every option off.

    `positions` are for a game's model that carries none of its own.
    """
    version = _Version(file, reference, device, earlier, positions)
    faults: list[ModelError] = []
    inexact: list[str] = []  # precisions, best first
    mode = version.fitting(mode)
    for plainer in mode.and_plainer(device.backend.has_tf32):
        while plainer.precision not in inexact:
            try:
                run, on_cpu = version.load(plainer)
            except ModelError as error:
                faults.append(classified(error))
            else:
                next_mode = plainer._replace(precision=[*inexact, plainer.precision][0])
                lost = [option for option in mode.options() if option not in plainer.options()]
                return Loaded(run, plainer, next_mode, lost, next(iter(faults), None), version.built, on_cpu)
            if isinstance(faults[-1], Mismatch) and plainer.precision != "fp32":
                inexact.append(plainer.precision)
            else:
                version.discard(plainer)
            if not isinstance(faults[-1], OutOfMemory):
                break
            if plainer.max_batch == 1 or plainer.alone:
                raise classified(faults[-1])
            plainer = plainer._replace(max_batch=plainer.max_batch // 2)
    raise classified(faults[-1])


class _Version:
    """One file, and what its attempts at loading share."""

    def __init__(
        self, file: Path, reference: Model, device: Device, earlier: Built, positions: Positions | None
    ) -> None:
        self._file, self._reference, self._device, self._earlier = file, reference, device, earlier
        self._folded = graphs.Folded(file) if device.backend.is_gpu else None
        self._sample = functools.cache(functools.partial(agreement.sample, reference, positions=positions))
        self.built: dict[tuple[bytes, Mode], SharedSession] = {}

    def fitting(self, mode: Mode) -> Mode:
        """Without the options that mean nothing for this model, on this device."""
        backend, inputs = self._device.backend, self._reference.inputs
        padding = mode.padding and not mode.alone and not any(VARIES in spec.shape[1:] for spec in inputs)
        suits_compact = padding and backend.is_gpu and any(compact.OnDevice.suiting(self._reference))
        suits_nhwc = backend.has_nhwc and self._folded is not None and self._folded.has_convolutions
        return mode._replace(
            padding=padding,
            cuda_graphs=mode.cuda_graphs and padding and backend.has_graphs,
            compact=mode.compact and suits_compact,
            nhwc=mode.nhwc and suits_nhwc and mode.precision != "fp32",  # it is for the tensor cores
        )

    def discard(self, mode: Mode) -> None:
        """So that the next attempt has its memory."""
        self.built = {key: session for key, session in self.built.items() if key[1] != mode}

    def load(self, mode: Mode) -> tuple[Run, Mapping[str, int]]:
        if not self._folded:
            return self._on_cpu(mode), {}
        does = compact.OnDevice.suiting(self._reference) if mode.compact else compact.OnDevice()
        split = self._folded.split(mode, does)
        if not (session := self._earlier.get((split.graph, mode))):
            session = self._session(precision.converted_graph(split, mode.precision), mode, does)
        self.built[split.graph, mode] = session
        run = compact.finished_on_host(session.load(split.weights), self._reference, does)
        # Only the weights are new. But so few rows can set too tight a limit, so they refuse nothing.
        if not (session.is_proven and self._passes(run, mode, session)):
            self._check_in_full(run, mode, session)
        return run, session.on_cpu

    def _on_cpu(self, mode: Mode) -> Run:
        if not mode.options():
            return compact.finished_on_host(self._reference.run, self._reference)
        source = precision.converted(self._file, mode.precision, typical.calibration_rows(self._reference))
        session = self._session(source, mode, compact.OnDevice()) if mode.padding else None
        run = compact.finished_on_host(session.load({}) if session else Model(source).run, self._reference)
        self._check_in_full(run, mode, session)
        return run

    def _session(self, source: Source, mode: Mode, does: compact.OnDevice) -> SharedSession:
        example = self._sample(SAMPLE_ROWS).outputs if mode.padding else []
        layouts = {spec.name: output for spec, output in zip(self._reference.outputs, example, strict=False)}
        return SharedSession(self._device, source, mode, layouts, does)

    def _passes(self, run: Run, mode: Mode, session: SharedSession) -> bool:
        rows = min(max(mode.max_batch // SWAP_ROWS, 1), SWAP_ROWS)
        try:
            agreement.check(run, self._reference, mode, self._sample(SWAP_ROWS), [rows], mode.compact)
        except ModelError:
            return False
        return not session.graph_fault

    def _check_in_full(self, run: Run, mode: Mode, session: SharedSession | None) -> None:
        def check(batches: Sequence[int], packed: bool) -> None:
            agreement.check(run, self._reference, mode, given, batches, packed)

        given = self._full_sample(mode)
        is_new = session is not None and not session.is_proven
        if is_new:  # the largest first: its memory then serves the rest, and no graph's scratch buffers move
            check([mode.max_batch], mode.compact)
        check([min(SAMPLE_ROWS, mode.max_batch), 1], packed=False)
        if is_new and mode.padding:  # which also makes each size's plans, so that no caller waits for them
            check([size + 1 for size in reversed(mode.sizes()[:-1])], mode.compact)
        if session:
            if session.graph_fault:
                raise ModelError(session.graph_fault)
            session.is_proven = True

    def _full_sample(self, mode: Mode) -> Sample:
        try:
            return self._sample(SAMPLE_ROWS)
        except ModelError:
            if not mode.alone:
                raise
            return self._sample(1)
