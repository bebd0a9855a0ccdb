"""`make test-gpu`: the whole proof on a card, in under 8 minutes, with no network access.

It runs from the source tree, so playmesh need not be installed, though its dependencies must be. Each part is
a process of its own, and the proof goes on past one that fails or overruns.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import parts

ROOT = Path(__file__).resolve().parents[2]
SECONDS = 465  # leaves time to stop the last part
STOP_SECONDS = 8
SMALL_PATIENCE = 5  # a software adapter compiles and computes that much more slowly, even at small sizes
LEAST_SECONDS = 15  # that are worth starting a part with
PROVIDERS = ("cuda:0", "webgpu:0")  # first choice first

# Programs that print a line of JSON, or fail with the reason.
INFERENCE_TRIAL = """
import json, sys
from playmesh.backends.device import Device, backend_for
from playmesh.hardware import adapters, gpus
found = gpus.survey() if sys.argv[1].startswith("cuda") else adapters.survey()
if fault := found.absence or found.gpus[0].fault or Device(backend_for(found.gpus[0])).fault():
    sys.exit(fault)
print(json.dumps({"model": str(found.gpus[0])}))
"""
TRAINING_TRIAL = """
import json, sys, torch
from playmesh.trainer import device
if fault := device.cuda_fault():
    sys.exit(fault)
print(json.dumps({"model": torch.cuda.get_device_name()}))
"""
COMPILATION = """
import asyncio, sys
from playmesh.rules import registry
from playmesh.search.warm_up import compile_kernels
for name in sys.argv[1:]:
    asyncio.run(compile_kernels(registry.create(name)))
print("{}")
"""


class Proof:
    def __init__(self, out, patience):
        self._out, self._patience, self._began = out, patience, time.monotonic()
        self.results = []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PLAYMESH_")}
        paths = [ROOT / "services", ROOT / "clients", os.environ.get("PYTHONPATH")]
        self._environment = inherited | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}

    def run(self, part, failure="FAILED"):
        """Returns whether it ran to its end."""
        began = time.monotonic()
        limit, left = part.seconds * self._patience, self._began + SECONDS * self._patience - began
        seconds = min(limit, left)
        result = {"part": part.name, "status": "skipped", "summary": "no time was left"}
        if seconds >= min(LEAST_SECONDS, part.seconds):
            code, output, errors = self._python(part.arguments, seconds)
            result |= {"status": failure, "summary": (errors or [f"it exited with {code}"])[-1]}
            if left < limit and time.monotonic() > began + left:
                result |= {"status": "skipped", "summary": "the proof's time ran out during it"}
            with contextlib.suppress(ValueError, LookupError):
                result["figures"] = json.loads(output[-1])
                if code == 0:
                    summary, met = part.read(result["figures"])
                    result |= {"status": "ok" if met else "missed", "summary": summary}
            result |= {"seconds": round(time.monotonic() - began), "messages": errors[-30:]}
        self.results.append(result)
        print(f"{time.monotonic() - self._began:4.0f} s  {part.name}: {result['status']}", file=sys.stderr)
        self.save()
        return result["status"] in ("ok", "missed")

    def _python(self, arguments, seconds):
        """Its exit status, and the lines of its output and of its errors. No playmesh.toml is in its way."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "errors": "replace"}
        command, late = [sys.executable, *arguments], []
        with subprocess.Popen(
            command, cwd=ROOT / "benchmarks", env=self._environment, process_group=0, **pipes
        ) as child:
            try:
                output, errors = child.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                output, errors, late = "", "", [f"it did not end within {seconds:.0f} s"]
                os.killpg(child.pid, signal.SIGTERM)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, errors = child.communicate(timeout=STOP_SECONDS)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)  # its services end when it does
        return child.returncode, output.splitlines(), errors.splitlines() + late

    def save(self):
        seconds = round(time.monotonic() - self._began)
        self._out.write_text(json.dumps({"seconds": seconds, "parts": self.results}, indent=1))

    def table(self):
        width = max(len(result["part"]) for result in self.results)
        return "\n".join(f"{r['part']:{width}}  {r['status']:11}  {r['summary']:.400}" for r in self.results)


def prove(proof, small):
    def works(name, *arguments):
        return proof.run(
            parts.Part(name, ["-c", *arguments], 60, lambda found: (found["model"], True)), "cannot work"
        )

    # Compiling needs no card, and goes on beside the parts that are not timed.
    with ThreadPoolExecutor(1) as pool:
        compilation = parts.Part(
            "compiling", ["-c", COMPILATION, *parts.WORKLOADS, "go"], 120, lambda _: ("", True)
        )
        compiled = pool.submit(proof.run, compilation)
        devices = [device for device in PROVIDERS if works(f"inference on {device}", INFERENCE_TRIAL, device)]
        for device in devices[:1]:
            proof.run(parts.parity(device, small))
        trainer_device = "cuda:0" if works("training on cuda:0", TRAINING_TRIAL) else "cpu"
        proof.run(parts.doctor())
        compiled.result()
    if not devices:
        return False
    first, *others = devices
    for part in (
        parts.bench(first, small, "othello"),
        parts.bench(first, small, "go"),
        parts.learning(first, trainer_device, small),
        parts.swaps(first, small),
        *(parts.steps(trainer_device, small, game) for game in parts.WORKLOADS),
        parts.bench(first, small, "blob"),
        parts.scaling(first, small),
    ):
        proof.run(part)
    is_whole = all(result["status"] != "skipped" for result in proof.results)
    for device in others:
        for part in (
            parts.parity(device, small, parts.WORKLOADS.values()),
            parts.swaps(device, small, parts.WORKLOADS.values()),
            parts.bench(device, small, "othello"),
        ):
            proof.run(part)
    return is_whole and all(result["status"] != "FAILED" for result in proof.results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-proof.json"), help="the JSON file to write")
    parser.add_argument("--small", action="store_true", help="sizes for a rehearsal on a software adapter")
    asked = parser.parse_args()
    if not asked.out.parent.is_dir():
        parser.error(f"--out: there is no folder {asked.out.parent}")
    proof = Proof(asked.out, SMALL_PATIENCE if asked.small else 1)
    passed = prove(proof, asked.small)
    print(f"\n{proof.table()}\n\nEvery figure is in {asked.out}.")
    sys.exit(not passed)
