"""From what was given to checked settings, with the game's defaults and the method's beneath it."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from playmesh import plugins, schema
from playmesh.config import engines, scaling, sources
from playmesh.config.scaling import TWO_CORES, Machine
from playmesh.config.settings import KEYS, NetworkSettings, Settings
from playmesh.config.sources import Given, Layer, Options
from playmesh.errors import InputError, unknown
from playmesh.networks import registry as networks
from playmesh.options import SCALARS, Declared
from playmesh.rules import registry as games

if TYPE_CHECKING:
    from playmesh.encoding.calibration import Calibration
    from playmesh.rules.base import Game


class Resolved(NamedTuple):
    settings: Settings
    defaults: Mapping[str, Any]  # the measured ones, the game's, the method's and the machine's


@contextlib.contextmanager
def blaming(*givens: Given) -> Iterator[None]:
    """An InputError from inside is told where these settings came from."""
    try:
        yield
    except InputError as error:
        where = " and ".join(dict.fromkeys(given.source for given in givens))
        raise InputError(f"{where}: {error}" if where else str(error)) from None


def game_name(layer: Layer) -> str:
    with blaming(given := layer.get("game.name", Given(games.DEFAULT, "the default"))):
        games.check_name(given.value)
    return str(given.value)


def checked_options(declared: Declared, layer: Layer) -> dict[str, Any]:
    """All of them, by name, as a settings file holds them."""
    values = declared.defaults()
    for key, given in layer.items():
        if key.startswith(declared.prefix):
            with blaming(given):
                value = declared.check(name := key.removeprefix(declared.prefix), given.value)
            values[name] = value if type(value) in SCALARS else given.value
    return values


def game_of(layer: Layer) -> tuple["Game", dict[str, Any]]:
    """With its options."""
    name = game_name(layer)
    options = checked_options(games.options_of(name), layer)
    try:
        return games.create(name, options), options
    except InputError as error:
        if not (given := {key: value for key, value in layer.items() if key.startswith(games.OPTIONS)}):
            raise
        listed = ", ".join(f"{key} = {value.value!r}" for key, value in given.items())
        with blaming(*given.values()):
            raise InputError(f"{listed}: {error}") from None


def resolve(
    layer: Layer, measured: "Calibration | None" = None, has_begun: bool = False, machine: Machine = TWO_CORES
) -> Resolved:
    """Imports the game."""
    from playmesh.config import measured as derived
    from playmesh.learning import methods, window
    from playmesh.rules.adapter import Adapter

    _check_keys(layer)
    game, options = game_of(layer)
    name = game_name(layer)
    defaults = sources.from_values(game.__declaration__.defaults, f"the defaults of {name}")
    _check_keys(defaults)
    if own := next((key for key in defaults if key.startswith("game.")), None):
        raise InputError(
            f"the defaults of {name} cannot set {own}: its constructor has the options' defaults"
        )
    if (listed := defaults.get(engines.KEY)) and engines.removed(engines.KEY, listed.value) != listed.value:
        raise InputError(f"the defaults of {name} cannot name an outside engine; only its user can")
    if isinstance(game, Adapter) and game.feature_count:
        defaults.setdefault("network.name", Given(networks.SPARSE, f"the active features of {name}"))
    usual = defaults.get("network.name", Given(NetworkSettings().name, ""))
    if any(key.startswith(networks.OPTIONS) for key in layer):
        defaults["trainer.grow"] = Given(False, "the network's options")
    if (
        has_begun or layer.get("network.name", usual).value != usual.value
    ):  # they are for that one, and frozen
        defaults = {key: given for key, given in defaults.items() if not key.startswith(networks.OPTIONS)}
    with blaming(asked := (defaults | layer).get("method.name", Given("auto", "the default"))):
        method = methods.choose(str(asked.value), game)
    if measured:
        if measured.units.lists and isinstance(game, Adapter):
            with contextlib.suppress(InputError):  # the game has changed, which `Config.game` reports
                game.write_lists(measured.units.lists)
        found = derived.defaults(game, measured, machine)
        found |= method.measured_defaults(game, measured)
        defaults = sources.from_values(found, f"the measurement of {name}") | defaults
    if measured and not has_begun:
        size = scaling.network_size(str((defaults | layer).get("network.name", usual).value), machine)
        defaults = sources.from_values(size, "the machine's size") | defaults
    defaults |= sources.from_values(method.defaults, f"the method {method.name}")
    if measured:
        usual_trainer = validated(
            {key: given for key, given in defaults.items() if key.startswith("trainer.")}
        ).trainer
        fitted = scaling.trainer_defaults(
            usual_trainer.model_dump(),
            machine,
            window.example_bytes(game, measured.branching),
            scales_batch="trainer.batch" not in layer,
            scales_rate=method.scales_rate,
        )
        defaults |= sources.from_values(fitted, "the machine's size")
    checked = {games.OPTIONS + key: Given(value, name) for key, value in options.items()}
    settings = validated(defaults | layer | checked)
    if settings.selfplay.resign != "never" and (game.shape.seats != 2 or game.hidden):
        with blaming((defaults | layer)["selfplay.resign"]):
            raise InputError(f"selfplay.resign needs two seats and nothing hidden, unlike {name}")
    known = [*networks.PRESETS, *game.__declaration__.networks]
    if (network := settings.network.name) not in known and not plugins.NAME.fullmatch(network):
        raise InputError(
            f"{(defaults | layer)['network.name'].source}: network.name = {network!r:.80}: "
            f"for {name}, it must be one of {', '.join(known)}, or module:Class"
        )
    return Resolved(
        settings,
        {key: to_jsonable_python(given.value, serialize_unknown=True) for key, given in defaults.items()},
    )


def network_options(settings: Settings) -> Declared:
    """Imports torch, which takes seconds."""
    return networks.options_of(settings.network.name, settings.game.create().__declaration__.networks)


def _check_keys(layer: Layer) -> None:
    for key, given in layer.items():
        if key not in KEYS and not (key.startswith(sources.OPTION_PREFIXES) and key.count(".") == 2):
            error = unknown("setting", key, KEYS, always_guess=True)
            section, _, rest = key.partition(".")
            if f"{section}.options." in sources.OPTION_PREFIXES:
                error = InputError(f"{error} An option would be {section}.options.{rest.rpartition('.')[2]}")
            raise InputError(f"{given.source}: {error}")


def validated(layer: Layer) -> Settings:
    """With no defaults but the general ones. Options, and the names of networks and methods, pass unseen."""
    _check_keys(layer)
    try:
        settings = Settings.model_validate(sources.nested({key: given.value for key, given in layer.items()}))
    except ValidationError as errors:
        key = ".".join(map(str, errors.errors()[0]["loc"][:2]))
        raise InputError(
            f"{layer[key].source}: {key} = {layer[key].value!r:.80}: {schema.reason(errors)}"
        ) from None
    try:
        settings.check_combinations()
    except InputError as error:
        with blaming(*(given for key, given in layer.items() if key in str(error))):
            raise
    return settings


def unused(settings: Settings, game: "Game", keys: Iterable[str]) -> Iterator[str]:
    """A sentence for each of `keys` that has no effect."""
    method = settings.method_for(game)
    for key in sorted(keys):
        if why := method.why_unused(key, game):
            yield f"{key} has no effect: {why}"
        elif key == "search.value_lead" and settings.search.value_weight != "auto":
            yield f"{key} has no effect: search.value_weight is not auto"


def without_run(options: Options, import_game: bool = True) -> Settings:
    game_name(layer := sources.asked(options))
    return resolve(layer).settings if import_game else validated(layer)


def defaults(
    game: str,
    options: Mapping[str, Any] = {},
    measured: "Calibration | None" = None,
    machine: Machine = TWO_CORES,
) -> Settings:
    layer = sources.from_values({"game": {"name": game, "options": options}}, "game")
    return resolve(layer, measured, machine=machine).settings
