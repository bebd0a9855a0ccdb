"""Every setting, with its type, limits and default. `make docs` copies their docstrings to the manual."""

import os
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from playmesh.config import sources
from playmesh.errors import InputError
from playmesh.learning.settings import LearningSettings
from playmesh.rules import registry
from playmesh.schema import Integer, Number, Section
from playmesh.search.plan import MAX_SIMULATIONS, MOST_LEAVES, Plan

if TYPE_CHECKING:
    from playmesh.encoding.units import Units
    from playmesh.learning.methods import Method
    from playmesh.rules.base import Game

LISTENERS = ("inference", "agent", "exporter", "web")  # the services that have an address
FREE_PORTS = {f"{service}.address": "127.0.0.1:0" for service in LISTENERS}


def _check_address(address: str) -> str:
    match = re.fullmatch(r"(\[[0-9a-fA-F:]+\]|[A-Za-z0-9._-]+):([0-9]{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:8001")
    return address


def _check_device(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda:[0-9]{1,3}", device):
        raise ValueError("must be auto, cpu or cuda:N" + "; WebGPU is for inference" * ("webgpu" in device))
    return device


def _check_inference_device(device: str) -> str:
    """`placement` checks the provider's name."""
    if not re.fullmatch(r"auto|cpu|[a-z]+(:[0-9]{1,3})?", device):
        raise ValueError("must be auto, cpu, or a provider and a number, such as cuda:0 or webgpu:1")
    return device


def _check_sbatch_option(option: str) -> str:
    if not re.fullmatch(r"--[a-z][a-z-]*(=[^\"\\]+)?", option) or not option.isprintable():
        raise ValueError("must be like --partition=gpu, on one line, with no quotation mark or backslash")
    return option


Address = Annotated[str, AfterValidator(_check_address)]
Device = Annotated[str, AfterValidator(_check_device)]
Simulations = Annotated[Integer, Field(ge=1, le=MAX_SIMULATIONS)]
Auto = Literal["auto"]
Count = Annotated[Integer, Field(ge=1, le=256)] | Auto
Gigabytes = Annotated[Number, Field(ge=0.01, le=4096)] | Auto


class GameSettings(Section):
    name: str = registry.DEFAULT
    """A shipped game, `open_spiel:NAME` or `module:Class`."""
    options: dict[str, Any] = Field(default={})  # as a settings file holds them
    """The game's options, such as `game.options.size`."""

    @property
    def short_name(self) -> str:
        return registry.short_name(self.name)

    def create(self, units: "Units | None" = None) -> "Game":
        """With no `units`, it is in its own, and may not be fit for a network."""
        from playmesh.encoding import calibration

        game = registry.create(self.name, self.options)
        vars(game)["__settings__"] = GameSettings(name=self.name, options=self.options)
        if units:
            calibration.apply(game, units)
        return game


class NetworkSettings(Section):
    name: str = "mlp"
    """A shipped network, or `module:Class`. A game with active features gets `sparse`."""
    options: dict[str, Any] = Field(default={})
    """The network's options, such as `width` and `depth`."""


class MethodSettings(Section):
    name: str = "auto"
    """`gumbel`, `puct`, `alphazero`, `mmd`, `pimc` or `module:Class`. `auto` goes by the game."""


class SearchSettings(Section):
    worlds: Integer = Field(default=4, ge=1, le=4096)
    """Sampled deals for a move in self-play. A game with nothing hidden has one."""
    simulations: Simulations = 16
    """For a move in self-play, in each world."""
    candidates: Integer = Field(default=0, ge=0, le=4096)
    """Deals that are weighed by the opponents' choices, to draw the worlds from."""
    exploration: Number = Field(default=1.5, gt=0, le=100)
    """Self-play's PUCT constant."""
    value_weight: Annotated[Number, Field(gt=0, le=1000)] | Auto = "auto"
    """How far values take the policy's target from the prior. `auto` follows the run's own values."""
    value_lead: Number = Field(default=4.0, ge=0, le=25)
    """For `auto`: the logits that the best move gains on the average one."""
    proofs: bool = True
    """Back up proven results. They halve the errors in easy positions."""
    endings: bool = False
    """Look for moves that end the game. It pays where random play seldom wins."""
    schedule: list[tuple[Annotated[Integer, Field(ge=0)], Simulations]] = Field(default=[], max_length=100)
    """`[games, simulations]` pairs: from that many games on, use that many simulations."""

    @field_validator("schedule")
    @classmethod
    def _in_order(cls, schedule: list[tuple[int, int]]) -> list[tuple[int, int]]:
        return sorted(schedule)

    def plan(self, method: "Method", games_played: int = 0) -> Plan:
        reached = [simulations for games, simulations in self.schedule if games <= games_played]
        simulations = reached[-1] if reached else self.simulations
        plan = Plan(
            self.worlds,
            simulations,
            self.candidates,
            self.exploration,
            proofs=self.proofs,
            endings=self.endings,
        )
        if self.value_weight == "auto":
            return method.selfplay_plan(plan._replace(value_lead=self.value_lead))
        return method.selfplay_plan(plan._replace(value_weight=self.value_weight))


class SelfplaySettings(Section):
    processes: Count | Literal["all"] = "auto"
    """`auto` is a quarter of the cores, or half with a GPU. `all` is one for each core."""
    games: Annotated[Integer, Field(ge=1, le=65_536)] | Auto = 256
    """At once, in each process. More are quicker, but staler. If unset, a young run plays fewer."""
    noise: Number = Field(default=0.25, ge=0, le=1)
    """The share of Dirichlet noise at the root. Gumbel selection has its own."""
    dirichlet_alpha: Number = Field(default=0.5, ge=0.001, le=1000)
    """That noise's concentration."""
    temperature: list[tuple[Annotated[Integer, Field(ge=0)], Annotated[Number, Field(ge=0, le=100)]]] = Field(
        default=[], max_length=100
    )
    """`[ply, temperature]` pairs, each for drawing moves from that ply on, such as `[[0, 1], [30, 0]]`."""
    random_moves: Number = Field(default=0.05, ge=0, le=1)
    """The share of moves made at random, so that the value also learns of bad ones."""
    fast_moves: Number = Field(default=0.0, ge=0, le=0.95)
    """The share of moves that get a quarter of the search, and are not trained on."""
    opening_moves: Integer = Field(default=0, ge=0, le=1000)
    """Each game opens with up to this many random moves."""
    random_setups: bool = True
    """Start from the game's random setups, such as Go's komi and handicap."""
    book: Annotated[str, AfterValidator(lambda path: path and os.path.abspath(os.path.expanduser(path)))] = ""
    """A file of positions for games to start from."""
    resign: Literal["never", "stop", "hurry"] = "never"
    """What a lost seat does: `stop` ends the game, and `hurry` leaves it to the bare network."""
    cache_mb: Number = Field(default=0.0, ge=0, le=65_536)
    """Each process's cache of the model's answers."""


class InferenceSettings(Section):
    address: Address = "127.0.0.1:8001"
    """In any address, port 0 picks a free port."""
    device: Annotated[str, AfterValidator(_check_inference_device)] = "auto"
    """`cpu`, `cuda:N` or `webgpu:N`, for every command that runs a model."""
    processes: Count = "auto"
    """`auto` is one for each GPU, or one."""
    threads: Count = "auto"
    """Model calls side by side. `auto` is one for each core, or 2 on a GPU."""
    max_batch: Annotated[Integer, Field(ge=1, le=65_536)] | Auto = "auto"
    """Rows in a call. `auto` is up to 4,096 on a GPU, and 256 to 2,048 on the CPU."""
    max_wait_ms: Number = Field(default=0.0, ge=0, le=1000)
    """How long a request may be held for a fuller batch."""
    queue_mb: Number = Field(default=256.0, gt=0, le=65_536)
    """The limit on waiting requests, for each priority."""
    precision: Literal["auto", "fp32", "fp16", "int8"] = "auto"
    """`fp32`, `fp16` or `int8`. `auto` lowers it only for a run's own model."""
    padding: bool | Auto = "auto"
    """Fill batches up to fixed sizes. `auto` is on for a GPU."""
    cuda_graphs: bool = False
    """Replay each size as a CUDA graph."""
    memory_gb: Gigabytes = "auto"
    """Each process's budget on CUDA, in GiB."""


class TrainerSettings(LearningSettings):
    device: Device = "auto"
    """`cpu` or `cuda:N`."""
    memory_gb: Gigabytes = "auto"
    """The trainer's budget on its GPU, in GiB."""
    seed: Integer = Field(default=0, ge=0, lt=2**63)
    """For the first weights and the batches; in a repeatable run, for everything."""
    init_from: str = ""
    """A run or an export, whose weights a new run starts from."""
    grow: bool = True
    """Move to a larger network when that pays. It is off if you give `network.options`."""
    publish_seconds: Number = Field(default=2.0, gt=0, le=86_400)
    """The least time between versions."""
    checkpoint_seconds: Number = Field(default=10.0, gt=0, le=86_400)
    """The least time between checkpoints."""


class ArenaSettings(Section):
    share: Number = Field(default=0.03, ge=0, le=1)
    """Of the machine's CPU time. 0 turns the arena off."""
    games: Integer = Field(default=200, ge=16, le=1_000_000)
    """In a match. If unset, a costly game gets fewer."""
    simulations: Integer = Field(default=16, ge=0, le=MAX_SIMULATIONS)
    """For a move, on both sides."""
    gate: bool = False
    """Serve the best version, and not the latest."""
    opponents: Annotated[list[str], Field(max_length=16)] | Auto = Field(default=["random"])
    """Fixed opponents and outside engines. `auto` is all of the game's."""


class EngineSettings(Section):
    hang_seconds: Number = Field(default=60.0, gt=0, le=86_400)
    """The longest that an outside engine may take to answer."""


class PlacementSettings(Section):
    mode: Literal["standard", "split"] = "standard"
    """`split` gives acting and learning their own GPUs and cores."""
    learning_cores: Count = "auto"
    """Under `split`. `auto` is half, or a quarter if the trainer has a GPU."""


class StoreSettings(Section):
    max_gb: Number = Field(default=0.0, ge=0)
    """Delete the oldest games beyond this size. 0 keeps them all."""
    min_free_gb: Number = Field(default=2.0, ge=0)
    """Self-play pauses while less is free."""
    keep_versions: list[Integer] = Field(default=[], max_length=10_000)
    """Versions that are never deleted."""


class ExporterSettings(Section):
    address: Address = "127.0.0.1:8002"
    """Of `/metrics`."""


class WebSettings(Section):
    address: Address = "127.0.0.1:8004"
    """Of the page. If the port is taken, it takes another."""


class LogSettings(Section):
    format: Literal["text", "json"] = "text"
    """Or `json`."""
    max_mb: Number = Field(default=20.0, ge=0, le=100_000)
    """Of logs in the run directory, for each host."""


class AgentSettings(Section):
    address: Address = "127.0.0.1:8003"
    """Of the agent service."""
    leaves: Integer = Field(default=MOST_LEAVES, ge=1, le=128)
    """The most that one tree adds to a batch. More are quicker, and slightly weaker."""
    max_simulations: Simulations = 16_384
    """The largest budget accepted."""
    max_seconds: Number = Field(default=10.0, gt=0, le=3600)
    """The longest search accepted."""


class SecuritySettings(Section):
    tls_cert: str = ""
    """The path of a PEM certificate chain."""
    tls_key: str = ""
    """The path of its unencrypted key."""
    token_file: str = ""
    """The path of the bearer token. It is a file, since a run records its settings."""
    allow_insecure: bool = False
    """Listen beyond loopback without TLS and a token."""


class UpSettings(Section):
    check_game: bool = True
    """Make the quick checks before a new run."""
    hang_seconds: Number = Field(default=30.0, ge=0, le=86_400)
    """The silence after which a service is restarted. 0 waits for ever."""


class SlurmSettings(Section):
    cores: Integer = Field(default=4, ge=1, le=4096)
    """For each job."""
    memory_gb: Integer = Field(default=8, ge=1, le=100_000)
    """For each job."""
    gpus: Integer = Field(default=0, ge=0, le=256)
    """For each job."""
    games_per_minute: Number = Field(default=0.0, ge=0)
    """One job's speed, from which its time is worked out."""
    max_minutes: Integer = Field(default=240, ge=2, le=1_000_000)
    """The longest time to ask for."""
    options: list[Annotated[str, AfterValidator(_check_sbatch_option)]] = Field(default=[], max_length=100)
    """More for `sbatch`, such as `["--partition=gpu"]`."""


class Settings(Section):
    game: GameSettings = GameSettings()
    network: NetworkSettings = NetworkSettings()
    method: MethodSettings = MethodSettings()
    search: SearchSettings = SearchSettings()
    selfplay: SelfplaySettings = SelfplaySettings()
    inference: InferenceSettings = InferenceSettings()
    trainer: TrainerSettings = TrainerSettings()
    arena: ArenaSettings = ArenaSettings()
    engine: EngineSettings = EngineSettings()
    placement: PlacementSettings = PlacementSettings()
    store: StoreSettings = StoreSettings()
    exporter: ExporterSettings = ExporterSettings()
    web: WebSettings = WebSettings()
    log: LogSettings = LogSettings()
    agent: AgentSettings = AgentSettings()
    up: UpSettings = UpSettings()
    security: SecuritySettings = SecuritySettings()
    slurm: SlurmSettings = SlurmSettings()

    def method_for(self, game: "Game") -> "Method":
        from playmesh.learning import methods

        return methods.choose(self.method.name, game)

    def check_combinations(self) -> None:
        if 0 < self.up.hang_seconds < 2:
            raise InputError("up.hang_seconds must be 2 or more, or 0 to wait for ever")
        if self.arena.gate and not self.arena.share:
            raise InputError("arena.gate needs the arena, but arena.share = 0 turns it off")
        if self.inference.precision == "int8" and self.inference.device != "cpu":
            raise InputError("inference.precision=int8 is for the CPU: also set inference.device=cpu")
        if self.inference.cuda_graphs and self.inference.device.partition(":")[0] not in (
            "auto",
            "cpu",
            "cuda",
        ):
            raise InputError(
                f"inference.cuda_graphs is for CUDA, but inference.device={self.inference.device}"
            )
        if self.inference.cuda_graphs and self.inference.padding is False:
            raise InputError("inference.cuda_graphs needs fixed sizes, but inference.padding is off")
        scheduled = max((simulations for _, simulations in self.search.schedule), default=0)
        for key, simulations in (("simulations", self.search.simulations), ("schedule", scheduled)):
            if self.search.worlds * simulations > MAX_SIMULATIONS:
                raise InputError(
                    f"search.worlds x search.{key} is over the limit of {MAX_SIMULATIONS:,} a move"
                )

    def flat(self) -> dict[str, Any]:
        """By dotted key, as JSON values."""
        return sources.flattened(self.model_dump(mode="json"))


KEYS = [
    f"{name}.{key}"
    for name, section in Settings.model_fields.items()
    for key in getattr(section.annotation, "model_fields", ())
    if f"{name}.{key}." not in sources.OPTION_PREFIXES
]
