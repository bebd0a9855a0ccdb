"""A GPU's answers beside the CPU's, on real positions: every shipped network, in every mode, across a swap.

python benchmarks/gpu/parity.py --set inference.device=cuda:0
"""

import tempfile
from pathlib import Path

import numpy as np

from common import NETWORKS, arguments, finish, placed, two_versions
from playmesh.backends import agreement, checked
from playmesh.backends.device import Device, backend_for
from playmesh.backends.errors import ModelError, OutOfMemory
from playmesh.backends.mode import Mode
from playmesh.backends.model import Model
from playmesh.backends.typical import Positions
from playmesh.errors import PlaymeshError
from playmesh.tuning.workload import real_positions

SMALL_BUDGET = 2**26


def compare(files, references, rows, legal, mode, device):
    """Both versions are loaded before either is asked."""
    old = checked.load(files[0], references[0], mode, device)
    new = checked.load(files[1], references[1], old.next_mode, device, old.built)
    errors, same = [], []
    for loaded, reference in zip((old, new), references, strict=True):
        got, want = loaded.run({"rows": rows}), reference.run({"rows": rows})
        errors += [np.abs(g - w).max() / np.abs(w).max() for g, w in zip(got, want, strict=True)]
        moves = [np.where(legal, outputs[0], -np.inf).argmax(axis=1) for outputs in (got, want)]
        same.append(np.mean(moves[0] == moves[1]))
    return {
        "asked": mode.options(),
        "ran": new.mode.options(),
        "lost": [*old.lost, *new.lost],
        "why": str(old.fault or new.fault or ""),
        "error": float(np.max(errors)),
        "tolerance": agreement.TOLERANCE[new.mode.precision],
        "same_move": float(np.mean(same)),
        "kept_its_sessions": new.built == old.built or bool(new.fault) or not mode.swapped,
        "nodes_on_cpu": dict(new.on_cpu),
    }


def keeps_to_its_budget(file, device):
    try:
        loaded = checked.load(file, Model(file), Mode(4096, SMALL_BUDGET, padding=True), device)
    except OutOfMemory:
        return True
    return isinstance(loaded.fault, OutOfMemory)


def main():
    asked = arguments(__doc__, networks=list(NETWORKS), batch=64)
    allocation = placed(asked.set)[1].inference[0]
    if not allocation.gpu:
        raise PlaymeshError(f"there is no GPU: {allocation.no_gpu or 'inference.device is cpu'}")
    device = Device(backend_for(allocation.gpu))
    if fault := device.fault():
        raise PlaymeshError(fault)
    plain = Mode(asked.batch, allocation.gpu_bytes // 2)
    modes = [plain, plain._replace(padding=True, compact=True)]
    modes += [modes[-1]._replace(precision="tf32", nhwc=True)] * device.backend.has_tf32
    modes += [modes[1]._replace(precision="fp16", nhwc=True)]
    modes += [modes[-1]._replace(swapped=False)] * device.backend.has_nhwc
    modes += [modes[-1]._replace(cuda_graphs=True, swapped=True)] * device.backend.has_graphs
    found, faults = [], []
    for name in asked.networks:
        game, versions = two_versions(name)
        states = real_positions(game, 8)[: asked.batch]
        rows, legal = Positions.of_states(game, states)
        with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
            files = [Path(folder) / f"{number}.onnx" for number in (1, 2)]
            for file, data in zip(files, versions, strict=True):
                file.write_bytes(data)
            references = [Model(file) for file in files]
            for mode in modes:
                what = f"{name} with {', '.join(mode.options()) or 'no options'}"
                try:
                    result = compare(files, references, rows, legal, mode, device)
                except ModelError as error:
                    faults.append(f"{what}: {error}")
                    continue
                found.append({"network": name, **result})
                checks = {
                    f"differs by {result['error']:.1%}": result["error"] <= result["tolerance"],
                    "was built again for a swap": result["kept_its_sessions"],
                    f"has nodes on the CPU, {result['nodes_on_cpu']}": not result["nodes_on_cpu"],
                    # A card need not have fp16.
                    f"lost an option: {result['why']}": {*result["lost"]} <= {"fp16"},
                }
                faults += [f"{what} {fault}" for fault, passed in checks.items() if not passed]
            is_limited = allocation.gpu.provider == "cuda" and name == "resnet-large"
            if is_limited and not keeps_to_its_budget(files[0], device):
                faults.append(f"{name} took more memory than its budget")
    return {"device": allocation.gpu.name, "results": found, "faults": faults}


if __name__ == "__main__":
    finish(main)
