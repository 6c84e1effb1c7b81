"""A fitted config as TOML."""

import os
from pathlib import Path
from typing import Any

import tomli_w

from hcaloc_py.config.load import files_of
from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.outputs import marked_config


def check_whole(config: Config, path: Path) -> None:
    """That it can be written with no base."""
    if (chart := config.ocean.bathymetry) and not chart.surface.known.all():
        raise HcalocError(
            f"{path} cannot hold the model's chart, which has gaps. Give --config in the place of --model."
        )


def config_text(config: Config, path: Path, table: Path, base: Path | None) -> str:
    """Of the file at `path`, which names this sensor table. With no `base` it is whole, but for its test sets."""
    document = config.model_dump(mode="json", exclude_none=True, exclude={"conditions", "measured"})
    place = {key: value for key, value in document["array"].items() if key.endswith(("itude_deg", "zone"))}
    document["array"] = {"positions": _name(table, path)} | place
    if base:
        document["ocean"].pop("bathymetry", None)
        document["recording"].pop("spectrum")
        own: dict[str, Any] = {key: document[key] for key in ("array", "recording", "uncertainty", "ocean")}
        document = {"base": _name(base, path)} | own
        if any(b"data_dir" in file.read_bytes().lower() for file in files_of(base) if file.suffix == base.suffix):
            document["array"]["positions"] = str(table.resolve())  # or it would be looked for there
    return marked_config(tomli_w.dumps(document))


def _name(file: Path, config: Path) -> str:
    """From the config's folder, so that the two can be moved together."""
    relative = os.path.relpath(file.parent.resolve() / file.name, config.parent.resolve())
    return str(file.absolute()) if relative.startswith("~") else relative
