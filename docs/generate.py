"""Writes the manual's tables of settings, commands and metrics from the code. Run it with `make docs`."""

import ast
import inspect
import itertools
import json
from pathlib import Path

import typer

from playmesh.agent.metrics import AgentMetrics
from playmesh.arena.metrics import ArenaMetrics
from playmesh.cli import commands
from playmesh.config.settings import Settings
from playmesh.exporter.metrics import ExporterMetrics
from playmesh.inference.metrics import InferenceMetrics
from playmesh.schema import Section
from playmesh.selfplay.metrics import SelfplayMetrics
from playmesh.trainer.metrics import TrainerMetrics

MARK = "<!-- The rest of this page is written by `make docs`. -->\n"
SHARED_OPTIONS = {"--run-dir", "--game", "--config", "--set"}


def table(header, rows):
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"


def docstrings(section):
    """Of its fields. pydantic could read them too, but then every process would as it starts."""
    found = {}
    for kind in section.__mro__[: section.__mro__.index(Section)]:
        for field, after in itertools.pairwise(ast.parse(inspect.getsource(kind)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = after.value.value
    return found


def settings():
    rows = []
    for name, section in Settings():
        meanings = docstrings(type(section))
        for key, default in section.model_dump(mode="json").items():
            shown = default if default and isinstance(default, str) else json.dumps(default)
            rows.append((f"`{name}.{key}`", f"`{shown.removesuffix('.0')}`", meanings[key]))
    return table(("key", "default", "meaning"), rows)


def command_lines():
    rows = []
    for name, command in typer.main.get_command(commands.app).commands.items():
        options = [option.opts[0] for option in command.params if option.opts[0].startswith("--")]
        own = " ".join(f"`{option}`" for option in options if option not in SHARED_OPTIONS)
        rows.append((f"`{name}`", " ".join(command.help.split()), own))
    return table(("command", "does", "its own options"), rows)


def metrics():
    services = SelfplayMetrics, InferenceMetrics, TrainerMetrics, ArenaMetrics, AgentMetrics
    rows = {}
    for service in (*(kind() for kind in services), ExporterMetrics(Path(), tuple)):
        for collector in service.registry._collector_to_names:
            # A metric that has no sample yet shows its labels nowhere else.
            labels = ",".join(getattr(collector, "_labelnames", ["device"]))
            for family in collector.collect():
                name = family.name + "_total" * (family.type == "counter") + f"{{{labels}}}" * bool(labels)
                rows[f"`{name}`"] = family.documentation + " A histogram." * (family.type == "histogram")
    return table(("name", "meaning"), sorted(rows.items()))


def pages():
    """Each page's path, and what it should hold."""
    for name, write in {"settings": settings, "commands": command_lines, "metrics": metrics}.items():
        page = Path(__file__).with_name(f"{name}.md")
        yield page, page.read_text().partition(MARK)[0] + MARK + "\n" + write()


if __name__ == "__main__":
    for page, text in pages():
        page.write_text(text)
