"""Metrics travel as snapshots of each process's totals. This makes them, and adds them up."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from prometheus_client import Metric

from playmesh.hardware.machine import node

SILENT_SECONDS = 5.0  # after which a process counts as dead
# Gauges are summed over processes, except these.
HIGHEST = {
    "playmesh_inference_cpu_nodes",
    "playmesh_selfplay_first_games_seconds",
    "playmesh_model_version",
    "playmesh_model_age_seconds",
    "playmesh_disk_free_bytes",
}
ONCE_A_NODE = "playmesh_cores"
SOLE = {"trainer", "arena", "exporter"}  # a run has one of each
EARLIER = "earlier"  # the snapshot that stands for processes that ended long ago


def snapshot_of(service: str, families: Iterable[Metric], closed: bool) -> dict[str, Any]:
    plain = [
        {
            "name": family.name,
            "type": family.type,
            "help": family.documentation,
            "samples": [sample[:3] for sample in family.samples],
        }
        for family in families
    ]
    # `time` is for people and first impressions. `clock` is monotonic, and means something only on that host.
    times = {"time": time.time(), "clock": time.monotonic()}
    return {"service": service, "node": node(), **times, "closed": closed, "families": plain}


def silence(snapshot: dict[str, Any]) -> float:
    """Seconds since it was taken. Until a reader has seen it change, that is by its host's clock."""
    if "heard" in snapshot:
        return float(time.monotonic() - snapshot["heard"])
    return float(abs(time.time() - snapshot["time"]))


def is_live(snapshot: dict[str, Any]) -> bool:
    return not snapshot["closed"] and silence(snapshot) < SILENT_SECONDS


Labels = tuple[tuple[str, str], ...]


class Totals(NamedTuple):
    families: list[Metric]

    def by_label(self, name: str, label: str, **only: str) -> dict[str, float]:
        """The samples of that name and with the labels `only`, summed for each value of `label`."""
        sums: dict[str, float] = defaultdict(float)
        for family in self.families:
            for sample in family.samples if name.startswith(family.name) else ():
                if sample.name == name and only.items() <= sample.labels.items():
                    sums[sample.labels.get(label, "")] += sample.value
        return sums

    def get(self, name: str, **only: str) -> float:
        return sum(self.by_label(name, "", **only).values())

    def labelled(self, **labels: str) -> "Totals":
        for family in self.families:
            family.samples = [sample._replace(labels=labels | sample.labels) for sample in family.samples]
        return self


def add_up(snapshots: Iterable[dict[str, Any]]) -> Totals:
    """Dead processes keep their counters and histograms, and lose their gauges."""
    families: dict[str, Metric] = {}
    sums: dict[tuple[str, str, Labels], float] = {}
    seen, counted = set(), set()
    for snapshot in sorted(snapshots, key=silence):
        # For a few seconds after a kill, a service's successor has the same things to say.
        live = is_live(snapshot) and snapshot["service"] not in seen
        seen |= {snapshot["service"]} & SOLE
        for family in snapshot["families"]:
            name = family["name"]
            if family["type"] == "gauge" and not live:
                continue
            families.setdefault(name, Metric(name, family["help"], family["type"]))
            for sample, labels, value in family["samples"]:
                key = (name, sample, tuple(labels.items()))
                if name == ONCE_A_NODE:
                    if (key, snapshot["node"]) in counted:
                        continue
                    counted.add((key, snapshot["node"]))
                so_far = sums.get(key, 0.0)
                sums[key] = max(so_far, value) if name in HIGHEST else so_far + value
    for (name, sample, labels), value in sums.items():
        families[name].add_sample(sample, dict(labels), value)
    return Totals([families[name] for name in sorted(families)])


def rates(before: Mapping[str, dict[str, Any]], after: Mapping[str, dict[str, Any]]) -> Totals:
    """Counters and histograms per second between two readings, and gauges as they were at the second.

    Each process is timed by its own snapshots, since they are not taken at the same instant.
    """

    def rate_of(name: str) -> dict[str, Any]:
        first, last = before.get(name, after[name]), after[name]
        seconds = (last.get("clock", last["time"]) - first.get("clock", first["time"])) or math.inf
        earlier = {
            (s, *labels.items()): value for f in first["families"] for s, labels, value in f["samples"]
        }
        families = [
            family
            if family["type"] == "gauge"
            else family
            | {
                "samples": [
                    (sample, labels, (value - earlier.get((sample, *labels.items()), 0)) / seconds)
                    for sample, labels, value in family["samples"]
                ]
            }
            for family in last["families"]
        ]
        return last | {"families": families}

    return add_up(rate_of(name) for name, snapshot in after.items() if is_live(snapshot))
