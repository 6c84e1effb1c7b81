"""Which config an experiment belongs to. Configs in different folders may have one name."""

import os
from pathlib import Path
from typing import Any

from hcaloc_py.config.stored import migrated, with_added_keys
from hcaloc_py.errors import HcalocError
from hcaloc_py.files import read_json, write_json
from hcaloc_py.recipe.experiment import Experiment, first_difference

# These hold whole paths, which change when a config is moved with its files.
_PATH_KEYS = {"measured.files", "measured.truth", "paper.network.extra_data", "steered.network.extra_data"}


def require_owner(experiment: Experiment, config_path: Path) -> dict[str, Any]:
    """Refuse an experiment that is another config's. Returns its record, which is empty if it is new."""
    path = experiment.record_path
    if not path.exists():
        return {}
    record = read_json(path, "Delete it and run again.")
    if not (isinstance(record, dict) and isinstance(record.get("source"), str) and "config" in record):
        raise HcalocError(f"{path} is damaged. Delete it and run again.")
    present = [place for place in _places(record, experiment.exp) if place.is_file()]
    if any(place.samefile(config_path) for place in present):
        return record
    if present:
        owner = str(present[0])
    else:
        ours = experiment.config.model_dump(mode="json")
        changed = first_difference(with_added_keys(migrated(record["config"]), ours), ours, ignored=_PATH_KEYS)
        if not changed:  # the config was moved
            return record
        owner = f"{record['source']}, which is no longer there and had another {changed}"
    raise HcalocError(
        f"{config_path}: {experiment.exp} already holds the experiment of {owner}. Rename this config to give it an "
        f"experiment of its own. To hand that one over to it, delete {path.resolve()}."
    )


def _places(record: dict[str, Any], exp: Path) -> list[Path]:
    """Where the owner may be: moved along with the experiment, or where it was."""
    source = Path(record["source"])
    along = [exp.resolve() / os.path.relpath(source, record["folder"])] if "folder" in record else []
    return [place.resolve() for place in (*along, source)]


def claim(experiment: Experiment, config_path: Path, versions: dict[str, str], trains: bool) -> None:
    """Record the resolved config and what it runs on."""
    record, options = require_owner(experiment, config_path), vars(experiment.options)
    if record and not trains:  # other stages are not told how the networks were trained
        options = record.get("options", {}) | {"test_data": experiment.options.test_data}
    places = {"source": str(config_path.resolve()), "folder": str(experiment.exp.resolve())}
    config = experiment.config.model_dump(mode="json")
    write_json(experiment.record_path, places | {"config": config, "options": options, "versions": versions})
