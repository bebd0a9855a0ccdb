"""Checks the settings, ports and disk, and prints everything in a form that is safe to paste."""

import json
import os
import re
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playmesh.config.settings import LISTENERS
from playmesh.config.sources import PATH_KEYS, Options
from playmesh.errors import PlaymeshError
from playmesh.hardware import machine
from playmesh.models import resources
from playmesh.rpc import ports
from playmesh.store import files, metric_files, run_config
from playmesh.store.run_config import Config
from playmesh.tuning.doctor import device_checks
from playmesh.tuning.doctor.finding import Finding

LOW_DISK_BYTES = 2 * 10**9
LOOPBACK = ("127.0.0.1", "localhost", "::1")


def _placement(asked: Config) -> Finding:
    try:
        plan = resources.plan(asked.settings)
    except PlaymeshError as error:
        return Finding("placement", "fail", str(error))
    inference, (trainer,) = (
        [allocation.gpu.name if allocation.gpu else "cpu" for allocation in allocations]
        for allocations in (plan.inference, [plan.trainer])
    )
    cores = " and ".join(f"{pool.cores} cores for {name}" for name, pool in plan.pools.items())
    return Finding(
        "placement",
        "ok",
        f"{cores if asked.settings.placement.mode == 'split' else 'shared cores'}; inference on "
        f"{', '.join(inference)}; trainer on {trainer}; "
        f"self-play {plan.selfplay_processes} x {plan.games} games",
    )


def _ports(asked: Config) -> Iterator[Finding]:
    live = metric_files.SnapshotReader(asked.run.metrics).totals().by_label("playmesh_processes", "service")
    for service in LISTENERS:
        address = getattr(asked.settings, service).address
        try:
            if not live.get(service) and service != "web":  # which takes another port
                ports.check_free(f"{service}.address", address)
        except PlaymeshError as error:
            yield Finding("port", "fail", str(error))
        else:
            state = "in use by this run" if live.get(service) else "free"
            yield Finding("port", "ok", f"{ports.split(address)[1]} for {service} is {state}")


def _disk(asked: Config) -> Finding:
    path = asked.run.path.absolute()
    folder = next(folder for folder in (path, *path.parents) if folder.exists())
    if not os.access(folder, os.W_OK | os.X_OK):
        return Finding("disk", "fail", "the run directory cannot be written; give another --run-dir")
    free = shutil.disk_usage(folder).free
    text = f"{free / 1e9:.1f} GB free for the run"
    if free < LOW_DISK_BYTES:
        return Finding("disk", "fail", f"only {text}; make room, set store.max_gb, or give another --run-dir")
    return Finding("disk", "ok", text)


def _last_run(asked: Config) -> dict[str, Any] | None:
    summary = files.read_json(asked.run.summary_file)
    if summary is None:
        return None
    figures = {key: summary[key] for key in ("seconds", "games")} | summary["throughput"]
    if trial := summary["strength"]:
        figures |= {"version": trial["version"], "rating": trial["rating"]}
    return {key: round(value) for key, value in figures.items()}


def _without_secrets(text: str, asked: Config | None) -> str:
    """Paths and host names can say who and where the user is."""
    private = {str(Path.home()): "~", socket.gethostname(): "<host>"}
    if asked:
        for key, value in asked.settings.flat().items():
            if key.endswith(".address") and (host := ports.split(value)[0]) not in LOOPBACK:
                private[host] = "<host>"
    for secret, mask in private.items():
        if len(secret) > 1 and secret not in LOOPBACK:
            text = re.sub(rf"(?<![\w.-]){re.escape(secret)}(?![\w-])", mask, text)
    return text


def _shown(key: str, value: Any, asked: Config | None) -> Any:
    if key == "slurm.options":  # their values are accounts, addresses and paths
        return [re.split(r"[=\s]", option)[0] if option.startswith("--") else option[:2] for option in value]
    if not isinstance(value, str):
        return value
    return "<path>" if key in PATH_KEYS and value else _without_secrets(value, asked)


def examine(options: Options) -> dict[str, Any]:
    software, asked, findings = machine.software(), None, []
    try:
        asked = run_config.load(options)
        findings += [_placement(asked), *_ports(asked), _disk(asked)]
    except PlaymeshError as error:
        findings.append(
            Finding("settings", "fail", re.sub(r"'[^']*[./][^']*'|\S*/\S+", "<private>", str(error)))
        )
    wants_cuda = asked is not None and asked.settings.inference.device.startswith("cuda")
    findings[:0] = device_checks.everything(software, wants_cuda)
    try:
        last_run = _last_run(asked) if asked else None
    except (PlaymeshError, OSError, LookupError, TypeError):
        last_run = None
        findings.append(Finding("last run", "note", "summary.json is damaged; `playmesh up` replaces it"))
    chosen = {k: v for k, v in asked.settings.flat().items() if k in asked.chosen} if asked else {}
    return {
        "hardware": machine.describe(),
        "software": software,
        "settings": {key: _shown(key, value, asked) for key, value in chosen.items()},
        "last_run": last_run,
        "checks": [
            finding._replace(text=_without_secrets(finding.text, asked))._asdict() for finding in findings
        ],
    }


def main(options: Options, as_json: bool) -> None:
    report = examine(options)
    if as_json:
        print(json.dumps(report))
    else:
        for part in ("hardware", "software", "settings", "last_run"):
            facts = ", ".join(f"{key}={value}" for key, value in (report[part] or {}).items())
            print(f"{part.replace('_', ' '):9} {facts or 'none'}")
        print()
        for finding in report["checks"]:
            status = finding["status"].replace("fail", "FAIL")
            print(f"{status:4}  {finding['check']:12}  {finding['text']}")
    if failures := sum(finding["status"] == "fail" for finding in report["checks"]):
        raise PlaymeshError(f"{failures} check(s) failed")
