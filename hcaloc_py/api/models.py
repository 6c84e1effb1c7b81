"""Open, make, train and save models."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hcaloc_py.api.given import AnyConfig, AnyPath, load_config
from hcaloc_py.config.load import merged, validate
from hcaloc_py.config.schema import Config
from hcaloc_py.cores import core_count
from hcaloc_py.errors import HcalocError
from hcaloc_py.recipe import progress as bars
from hcaloc_py.systems import model as stored
from hcaloc_py.systems import plugins
from hcaloc_py.systems.base import Model, System, register, system_named
from hcaloc_py.systems.checked_config import check_trainable


def load_plugin(name: AnyPath) -> None:
    """Register the systems of a .py file or a module, as --plugin does."""
    plugins.load_plugin(os.fspath(name))


def load_model(folder: AnyPath) -> Model:
    """Open a model directory, such as exp/NAME/refined."""
    return stored.load_model(Path(folder))


def save_model(model: Model, folder: AnyPath) -> None:
    """Write a model directory, which `hcaloc locate --model` takes."""
    stored.save_model(model, Path(folder))


def _untrained(system: str, config: Config, progress: bool) -> Model:
    from hcaloc_py.propagation.tabulate import fit_surrogate

    with bars.shares("oceans", shown=progress) as show:
        return Model(system, config, fit_surrogate(config, core_count(), show))


def model_from_config(path: AnyConfig, system: str = "focalized", progress: bool = False) -> Model:
    """A model of a system that needs no training, such as `mfp` or `focalized`. The config may be a dict."""
    chosen = system_named(system)
    if (chosen.network and chosen.needs_network) or chosen.needs_truth or chosen.learns():
        file = Path(path if isinstance(path, str | os.PathLike) else "NAME.toml")
        raise HcalocError(
            f"a config alone gives mfp, focalized or tracked, not {system}. Run run.sh --config {file}, then give "
            f"the model exp/{file.stem}/SYSTEM."
        )
    return _untrained(system, load_config(path), progress)


def model_of(config: AnyConfig) -> Model:
    """A model as it is, since it holds its modes, or else one of `focalized`."""
    return config if isinstance(config, Model) else model_from_config(config)


def train(config: AnyConfig, system: str | type[System], progress: bool = False) -> Model:
    """A model of a system of your own, trained on the config's tracks as stage 3 trains it."""
    from hcaloc_py.systems.learning import learn

    chosen, settings = system_named(system) if isinstance(system, str) else register(system), load_config(config)
    if chosen.network or not chosen.learns():
        raise HcalocError(f"{chosen.name} has no `train` method of its own. Use model_from_config, or run.sh.")
    check_trainable(settings, [chosen.name])
    return replace(_untrained(chosen.name, settings, progress), learned=learn(chosen, settings))


def configured(
    model: Model,
    channels: Sequence[int] | None = None,
    exclude: Sequence[int] | None = None,
    spectrum: str | None = None,
    array_position: tuple[float, float] | None = None,
) -> Model:
    """The model with these settings in the place of its config's."""
    given = {"channels": channels, "exclude": exclude, "spectrum": spectrum}
    changes = {
        "recording": {name: value for name, value in given.items() if value is not None},
        "array": dict(zip(("latitude_deg", "longitude_deg"), array_position or ())),
    }
    config = validate(merged(model.config.model_dump(), changes), "an option")
    return replace(model, config=config)
