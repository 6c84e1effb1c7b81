"""Stages 0 and 1, modes and tracks, and the check of free disk before any work."""

import shutil

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.files import write_text
from hcaloc_py.kaldi.datadir import write_targets
from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.tabulate import FAIR_ERROR, WORST_ERROR, fit_surrogate
from hcaloc_py.recipe import products
from hcaloc_py.recipe.experiment import Experiment
from hcaloc_py.recipe.extraction import feature_dirs
from hcaloc_py.recipe.progress import shares
from hcaloc_py.simulation.tracks import SPLITS, make_tracks
from hcaloc_py.systems.model import save_waveguide

_SPARE_BYTES = 100e6


def check_disk(experiment: Experiment, first: int, last: int) -> None:
    needed = {experiment.data: _SPARE_BYTES, experiment.exp: _SPARE_BYTES}
    for name, each in products.networks(experiment).items():
        (rows, dimension), network, splice = each.size, each.settings, 3 if each.layout.spliced_layers else 1
        if first <= 2 <= last and products.features(experiment, name).fault():
            replaced = (ark for folder in feature_dirs(experiment, each).values() for ark in folder.glob("feats.*.ark"))
            needed[experiment.data] += 4 * rows * dimension - sum(path.stat().st_size for path in replaced)
        if first <= 3 <= last and products.model(experiment, name).fault():
            weights = network.hidden_units * (splice * dimension + (network.hidden_layers + 2) * network.hidden_units)
            # Two checkpoints, each job's share, and the network that is set aside.
            needed[experiment.exp] += (3 + experiment.options.train_jobs) * 4 * weights
        if first <= 3 <= last and experiment.options.trainer == "stock":  # it writes its examples twice
            needed[experiment.exp] += 3 * 4 * rows * dimension
    places = {folder: next(p for p in (folder, *folder.parents) if p.exists()) for folder in needed}
    for place in places.values():
        wanted = sum(size for folder, size in needed.items() if places[folder].stat().st_dev == place.stat().st_dev)
        if (free := shutil.disk_usage(place).free) < wanted:
            raise HcalocError(
                f"{place.resolve()}: this run needs {wanted / 1e9:.1f} GB of disk, and {free / 1e9:.1f} GB are free. "
                "Free some, link data/ and exp/ to a larger disk, or use fewer tracks or steered.examples."
            )


def make_modes(experiment: Experiment, queue: Queue) -> None:
    config = experiment.config
    for product in experiment.stale([products.modes(experiment)]):
        experiment.begin(product)
        with shares("oceans") as show:
            waveguide = fit_surrogate(config, queue.jobs, show)
        if waveguide.field_error > WORST_ERROR:
            raise HcalocError(
                "uncertainty: the modes change too much over this family of oceans to train on (the field is "
                f"{waveguide.field_error:.0%} off). Narrow the values under [uncertainty], or use lower frequencies."
            )
        save_waveguide(experiment.waveguide_path, waveguide)
        folder = experiment.waveguide_path.parent
        for old in [*folder.glob("f*hz.env"), *folder.glob("f*hz.flp")]:
            old.unlink()
        depths = np.array(config.source.depth_m), config.array.depths_m(config.ocean.water_depth_m)
        for frequency in config.signal.tones_hz:
            stem = f"f{frequency:08.3f}hz".replace(".", "_")
            write_text(folder / f"{stem}.env", kraken.env_text(config.ocean, frequency, *depths))
            write_text(folder / f"{stem}.flp", kraken.flp_text(config.source.range_km, *depths))
        product.commit([experiment.waveguide_path, *folder.glob("f*hz.env"), *folder.glob("f*hz.flp")])
        counts, error = waveguide.mode_counts, waveguide.field_error
        print(f"  {counts.min()} to {counts.max()} modes a frequency; .env files are in {folder}")
        if waveguide.parameter_count:
            advice = "" if error < FAIR_ERROR else " That limits accuracy: narrow [uncertainty] if you can."
            print(f"  In held-out oceans, the surrogate's field is {error:.1%} off the solver's.{advice}")


def make_truth(experiment: Experiment, queue: Queue) -> None:
    for product in experiment.stale([products.tracks(experiment)]):
        experiment.begin(product)
        on_tracks = [name for name, network in products.networks(experiment).items() if network.on_tracks]
        featured = any(not products.features(experiment, name).fault() for name in on_tracks)
        for split in SPLITS:
            folder, tracks = experiment.data / split, make_tracks(experiment.config, split)
            if not featured:  # old features must not meet new targets
                (folder / "feats.scp").unlink(missing_ok=True)
            write_targets(folder, {track.name: track.truth for track in tracks})
            print(f"  {folder}: {len(tracks)} tracks, {sum(track.frames for track in tracks)} frames")
        names = ("targets.ark", "targets.scp", "utt2spk", "spk2utt", "utt2num_frames")
        product.commit([experiment.data / split / name for split in SPLITS for name in names])
