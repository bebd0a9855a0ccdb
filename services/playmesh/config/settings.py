"""Every setting, with its type, limits and default. docs/settings.md says what each is for."""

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
    options: dict[str, Any] = Field(default={})  # as a settings file holds them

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
    options: dict[str, Any] = Field(default={})


class MethodSettings(Section):
    name: str = "auto"


class SearchSettings(Section):
    worlds: Integer = Field(default=4, ge=1, le=4096)
    simulations: Simulations = 16
    candidates: Integer = Field(default=0, ge=0, le=4096)
    exploration: Number = Field(default=1.5, gt=0, le=100)
    value_weight: Annotated[Number, Field(gt=0, le=1000)] | Auto = "auto"
    value_lead: Number = Field(default=4.0, ge=0, le=25)
    proofs: bool = True
    endings: bool = False
    schedule: list[tuple[Annotated[Integer, Field(ge=0)], Simulations]] = Field(default=[], max_length=100)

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
    games: Annotated[Integer, Field(ge=1, le=65_536)] | Auto = 256
    noise: Number = Field(default=0.25, ge=0, le=1)
    dirichlet_alpha: Number = Field(default=0.5, ge=0.001, le=1000)
    temperature: list[tuple[Annotated[Integer, Field(ge=0)], Annotated[Number, Field(ge=0, le=100)]]] = Field(
        default=[], max_length=100
    )
    random_moves: Number = Field(default=0.05, ge=0, le=1)
    fast_moves: Number = Field(default=0.0, ge=0, le=0.95)
    opening_moves: Integer = Field(default=0, ge=0, le=1000)
    random_setups: bool = True
    book: Annotated[str, AfterValidator(lambda path: path and os.path.abspath(os.path.expanduser(path)))] = ""
    resign: Literal["never", "stop", "hurry"] = "never"
    cache_mb: Number = Field(default=0.0, ge=0, le=65_536)


class InferenceSettings(Section):
    address: Address = "127.0.0.1:8001"
    device: Annotated[str, AfterValidator(_check_inference_device)] = "auto"
    processes: Count = "auto"
    threads: Count = "auto"
    max_batch: Annotated[Integer, Field(ge=1, le=65_536)] | Auto = "auto"
    max_wait_ms: Number = Field(default=0.0, ge=0, le=1000)
    queue_mb: Number = Field(default=256.0, gt=0, le=65_536)
    precision: Literal["auto", "fp32", "fp16", "int8"] = "auto"
    padding: bool | Auto = "auto"
    cuda_graphs: bool = False
    memory_gb: Gigabytes = "auto"


class TrainerSettings(LearningSettings):
    device: Device = "auto"
    memory_gb: Gigabytes = "auto"
    seed: Integer = Field(default=0, ge=0, lt=2**63)
    init_from: str = ""
    grow: bool = True
    publish_seconds: Number = Field(default=2.0, gt=0, le=86_400)
    checkpoint_seconds: Number = Field(default=10.0, gt=0, le=86_400)


class ArenaSettings(Section):
    share: Number = Field(default=0.03, ge=0, le=1)
    games: Integer = Field(default=200, ge=16, le=1_000_000)
    simulations: Integer = Field(default=16, ge=0, le=MAX_SIMULATIONS)
    gate: bool = False
    opponents: Annotated[list[str], Field(max_length=16)] | Auto = Field(default=["random"])


class EngineSettings(Section):
    hang_seconds: Number = Field(default=60.0, gt=0, le=86_400)


class PlacementSettings(Section):
    mode: Literal["standard", "split"] = "standard"
    learning_cores: Count = "auto"


class StoreSettings(Section):
    max_gb: Number = Field(default=0.0, ge=0)
    min_free_gb: Number = Field(default=2.0, ge=0)
    keep_versions: list[Integer] = Field(default=[], max_length=10_000)


class ExporterSettings(Section):
    address: Address = "127.0.0.1:8002"


class WebSettings(Section):
    address: Address = "127.0.0.1:8004"


class LogSettings(Section):
    format: Literal["text", "json"] = "text"
    max_mb: Number = Field(default=20.0, ge=0, le=100_000)


class AgentSettings(Section):
    address: Address = "127.0.0.1:8003"
    leaves: Integer = Field(default=MOST_LEAVES, ge=1, le=128)
    max_simulations: Simulations = 16_384
    max_seconds: Number = Field(default=10.0, gt=0, le=3600)


class SecuritySettings(Section):
    tls_cert: str = ""
    tls_key: str = ""
    token_file: str = ""  # a file, since settings are recorded in the run directory
    allow_insecure: bool = False


class UpSettings(Section):
    check_game: bool = True
    hang_seconds: Number = Field(default=30.0, ge=0, le=86_400)


class SlurmSettings(Section):
    cores: Integer = Field(default=4, ge=1, le=4096)
    memory_gb: Integer = Field(default=8, ge=1, le=100_000)
    gpus: Integer = Field(default=0, ge=0, le=256)
    games_per_minute: Number = Field(default=0.0, ge=0)
    max_minutes: Integer = Field(default=240, ge=2, le=1_000_000)
    options: list[Annotated[str, AfterValidator(_check_sbatch_option)]] = Field(default=[], max_length=100)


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
