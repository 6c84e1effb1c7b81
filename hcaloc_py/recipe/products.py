"""What each stage makes, and exactly which settings each thing depends on."""

from pathlib import Path
from typing import Any

from hcaloc_py import __version__
from hcaloc_py.config.load import under_condition
from hcaloc_py.errors import HcalocError
from hcaloc_py.files import read_json
from hcaloc_py.recipe.experiment import STAGES, Experiment, Product
from hcaloc_py.systems.base import system_named
from hcaloc_py.systems.model import MANIFEST
from hcaloc_py.systems.networks import Network

TEST = "test"
_ESTIMATORS = 4  # raised when the same model would give other estimates
_STAMP = ".stamp.json"
_WORLD = ("seed", "ocean", "uncertainty", "array", "signal", "source", "tracks", "noise")


def _settings(experiment: Experiment, *sections: str) -> dict[str, Any]:
    config = experiment.config
    exclude = {"array": {"latitude_deg", "longitude_deg"}}
    # Raised when a change of water depth would be simulated otherwise than stored modes have it.
    tide = {"tide": 2} if "uncertainty" in sections and config.uncertainty.water_depth_m else {}
    return {"hcaloc": __version__} | tide | config.model_dump(mode="json", include=set(sections), exclude=exclude)


def file_states(paths: list[Path]) -> dict[str, list[int]]:
    return {str(path): [path.stat().st_size, path.stat().st_mtime_ns] for path in paths}


def network_of(experiment: Experiment, system: str) -> Network | None:
    network = system_named(system).network
    return network(experiment.config) if network else None


def networks(experiment: Experiment) -> dict[str, Network]:
    found = filter(None, (network_of(experiment, system) for system in experiment.config.systems))
    return dict(sorted({network.name: network for network in found}.items()))


def modes(experiment: Experiment) -> Product:
    settings = _settings(experiment, "ocean", "uncertainty", "array", "source")
    settings["frequencies_hz"] = experiment.config.signal.tones_hz.tolist()
    return Product(0, "the modes", experiment.exp / "modes" / _STAMP, settings)


def tracks(experiment: Experiment) -> Product:
    settings = _settings(experiment, "seed", "source", "tracks")
    # An scp holds absolute paths, so a copy of the recipe must not read the original's archives.
    settings |= {"frame_s": experiment.config.signal.frame_s, "folder": str(experiment.data.resolve())}
    return Product(1, "the tracks", experiment.data / ".tracks.json", settings)


def _feature_settings(experiment: Experiment, network: str) -> dict[str, Any]:
    settings = _settings(experiment, *_WORLD, network)
    del settings[network]["network"]
    if not networks(experiment)[
        network
    ].on_tracks:  # it draws its own sources, and needs of the tracks only their speed
        del settings["tracks"], settings["noise"]
        settings["top_speed_m_s"] = experiment.config.top_speed_m_s
    return settings


def features(experiment: Experiment, network: str) -> Product:
    settings = _feature_settings(experiment, network) | {"folder": str(experiment.data.resolve())}
    return Product(2, f"the {network} features", experiment.data / f".{network}-features.json", settings)


def training_settings(experiment: Experiment, network: str) -> dict[str, Any]:
    settings = _feature_settings(experiment, network) | _settings(experiment, network)
    folders = map(Path, settings[network]["network"]["extra_data"])
    return settings | {"extra_data": file_states([folder / "feats.scp" for folder in folders])}


def model(experiment: Experiment, system: str) -> Product:
    settings = _settings(experiment, *_WORLD, "mfp", "recording")
    if network := network_of(experiment, system):
        settings |= training_settings(experiment, network.name)
    settings["array"] = experiment.config.array.model_dump(mode="json")
    return Product(3, f"the {system} model", experiment.exp / system / _STAMP, settings)


def test_sets(experiment: Experiment) -> list[str]:
    return [TEST, *experiment.config.conditions]


def decoded_path(experiment: Experiment, test_set: str, system: str) -> Path:
    return experiment.exp / "decode" / test_set / f"{system}.csv"


def decoded(experiment: Experiment, test_set: str, system: str) -> Product:
    config = experiment.config
    settings = model(experiment, system).settings | {"estimators": _ESTIMATORS}
    # However the network was trained, these estimates are of that one.
    manifest = experiment.exp / system / MANIFEST
    settings["model"] = read_json(manifest, "Rerun stage 3.")["crc32"] if manifest.exists() else None
    if test_set != TEST:
        world = Experiment(experiment.name, under_condition(config, test_set))
        settings["condition"] = _settings(world, *_WORLD, "recording")
    elif config.measured:
        truth = config.measured.truth
        files = config.measured.paths + ([Path(truth)] if isinstance(truth, str) else [])
        settings["measured"] = {"truth": truth, "start": config.measured.start, "files": file_states(files)}
    stamp = decoded_path(experiment, test_set, system).with_name(f".{system}.json")
    return Product(4, f"{system} on {test_set}", stamp, settings)


def of_stage(experiment: Experiment, stage: int) -> list[Product]:
    systems = experiment.config.systems
    match stage:
        case 0:
            return [modes(experiment)]
        case 1:
            return [tracks(experiment)]
        case 2:
            return [features(experiment, network) for network in networks(experiment)]
        case 3:
            trained = dict.fromkeys([*networks(experiment), *systems])
            return [model(experiment, system) for system in trained if not system_named(system).needs_truth]
        case _:
            return [decoded(experiment, name, system) for name in test_sets(experiment) for system in systems]


def require_inputs(experiment: Experiment, stage: int) -> None:
    for earlier in range(stage):
        for product in of_stage(experiment, earlier):
            if fault := product.fault():
                raise HcalocError(
                    f"stage {stage} needs {product.label} of {experiment.exp}: {fault}. "
                    f"Rerun with --stage {earlier} ({STAGES[earlier]})."
                )
