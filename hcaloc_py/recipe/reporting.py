"""Stage 5: the result tables, the figures and the page that holds them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation import result_figures, setting_figures
from hcaloc_py.evaluation.csv_text import rows_text
from hcaloc_py.evaluation.drawing import save
from hcaloc_py.evaluation.metrics import bound_summary, summary
from hcaloc_py.evaluation.page import Captioned, Row, page_html, text_table
from hcaloc_py.evaluation.result_figures import TrackResult
from hcaloc_py.files import read_json, write_text
from hcaloc_py.frontend.inputs import open_recordings
from hcaloc_py.kaldi.archives import read_pairs
from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.recipe import products
from hcaloc_py.recipe.decoding import Decoded, read_decoded, world
from hcaloc_py.recipe.doctor import versions
from hcaloc_py.recipe.experiment import Experiment
from hcaloc_py.simulation.simulate import Simulator
from hcaloc_py.simulation.tracks import make_tracks
from hcaloc_py.systems.base import Model, system_named
from hcaloc_py.systems.builtin import Mfp, Paper, Refined, Steered, Tracked
from hcaloc_py.systems.model import load_waveguide

_SHOWN_TRACKS = 3


def make_report(experiment: Experiment, queue: Queue) -> None:
    config, exp = experiment.config, experiment.exp
    decoded: dict[str, dict[str, Decoded]] = {
        name: {system: read_decoded(experiment, name, system) for system in config.systems}
        for name in products.test_sets(experiment)
    }
    if subset := experiment.options.test_data:
        decoded[products.TEST] = _subset(decoded[products.TEST], Path(subset))
    tables = {
        name: [row for pair in results.items() for row in _rows(experiment, *pair)] for name, results in decoded.items()
    }
    sweep = _snr_sweep(experiment, tables)
    figures = [
        (name, caption, figure, exp / "figures" / f"{name}.png")
        for name, caption, figure in _figures(experiment, decoded, sweep)
    ]
    for *_, figure, path in figures:
        save(figure, path)
    images = [(caption, path.read_bytes()) for _, caption, _, path in figures]
    write_text(exp / "report.html", page_html(experiment.name, config, tables, images, versions()))
    (exp / "conditions.csv").unlink(missing_ok=True)
    # Times stand apart, so that a rerun gives the very same results.csv.
    times = [{key: row[key] for key in ("system", "ms_per_frame")} for row in tables[products.TEST]]
    times = list({row["system"]: row for row in times}.values())
    errors = {name: [{k: v for k, v in row.items() if k != "ms_per_frame"} for row in tables[name]] for name in tables}
    write_text(exp / "timing.csv", rows_text(times))
    if others := [{"condition": name} | row for name in config.conditions for row in errors[name]]:
        write_text(exp / "conditions.csv", rows_text(others))
    write_text(exp / "results.csv", rows_text(errors[products.TEST]))
    for name in (*config.conditions, products.TEST):
        print(f"\n{experiment.name}, {name}\n{text_table(tables[name])}")
    print(f"\nResults: {(exp / 'results.csv').resolve()}\nReport:  {(exp / 'report.html').resolve()}")


def _subset(results: dict[str, Decoded], folder: Path) -> dict[str, Decoded]:
    names, utts = list(read_pairs(folder / "utt2spk")), next(iter(results.values())).columns["utt"]
    if not names or not np.isin(names, utts).all():
        raise HcalocError(f"{folder} is not a subset of this experiment's test tracks. Make it from data/NAME/test.")
    return {system: each.select(np.isin(each.columns["utt"], names)) for system, each in results.items()}


def _rows(experiment: Experiment, system: str, decoded: Decoded) -> Iterator[Row]:
    """One for each true source."""
    yardstick, windows, true = system_named(system).needs_truth, decoded.windows, decoded.columns["true_source"]
    ms_per_frame = np.nan if yardstick else 1000 * decoded.seconds / (windows[-1] + 1)
    if experiment.config.measured:  # nothing is known of the times that its truth leaves out
        decoded = decoded.select(np.isin(windows, windows[np.isfinite(true)]))
    tally = decoded.tally(experiment.config.array_shape)
    for number in np.unique(true[np.isfinite(true)]).astype(int).tolist() or [1]:
        counts = {name: np.nan if yardstick else value for name, value in tally.figures(number - 1).items()}
        row = _errors(experiment, system, decoded.of_source(number))
        yield row | {"source": number} | counts | {"ms_per_frame": ms_per_frame}


def _errors(experiment: Experiment, system: str, decoded: Decoded) -> Row:
    truth, on_paper_track = decoded.truth, experiment.config.tracks.kind == "paper"
    if system_named(system).needs_truth:
        figures = bound_summary(decoded.errors, truth, on_paper_track)
    else:
        differences = experiment.config.array_shape.differences(decoded.positions, truth)
        figures = summary(differences, truth, decoded.errors, on_paper_track)
    row: Row = {"system": system}
    row |= {name: value for name, value in figures.items() if "_mae_" in name} | figures
    fitted = np.isfinite(decoded.columns["fit"]).any()
    row["flagged_percent"] = 100 * np.mean(decoded.columns["status"] != "ok") if fitted else np.nan
    row["frames"] = len(truth)
    if experiment.config.measured and len(truth) == 1:
        row |= dict(zip(("azimuth_deg", "range_km", "depth_m"), decoded.positions[0]))
    return row


def _snr_sweep(experiment: Experiment, tables: dict[str, list[Row]]) -> dict[float, list[Row]]:
    """The test sets that differ in SNR alone, by their SNR in a bin."""
    sweep = {}
    for name, rows in tables.items():
        changes = experiment.config.conditions.get(name, {})
        if (
            changes.keys() <= {"signal", "tracks"}
            and changes.get("signal", {}).keys() <= {"snr_db", "snr_over"}
            and changes.get("tracks", {}).keys() <= {"test"}
        ):
            sweep[float(10 * np.log10(world(experiment, name).signal.bin_snr))] = [
                row for row in rows if row["source"] == 1
            ]
    return dict(sorted(sweep.items()))


def _track_results(decoded: Decoded, count: int) -> list[TrackResult]:
    """Of each track's first source."""
    decoded = decoded.of_source(1)
    rows = [decoded.columns["utt"] == name for name in np.unique(decoded.columns["utt"])[:count]]
    return [TrackResult(decoded.truth[r], decoded.positions[r], decoded.errors[r]) for r in rows]


def _figures(
    experiment: Experiment, decoded: dict[str, dict[str, Decoded]], sweep: dict[float, list[Row]]
) -> Iterator[Captioned]:
    config, test = experiment.config, decoded[products.TEST]
    if len(sweep) > 2:
        yield (
            "snr_sweep",
            "Each system's error against SNR, beside the bound.",
            result_figures.sweep_figure(sweep),
        )
    for name, results in decoded.items():
        if Paper.name in results:
            shown = _track_results(results[Paper.name], len(config.tracks.test_depths_m[:_SHOWN_TRACKS]) or 2)
            suffix, where = ("", "") if name == products.TEST else (f"_{name}", f", in the condition {name}")
            yield (
                f"paper_figures{suffix}",
                f"The paper's Fig. 5, 6 and 7, from its network{where}.",
                result_figures.paper_figure(shown),
            )
    estimators = {system: results for system, results in test.items() if not system_named(system).needs_truth}
    if estimators and all(
        np.isfinite(each.positions + each.truth).any(axis=1).sum() >= 20 for each in estimators.values()
    ):
        errors = {system: abs(config.array_shape.differences(r.positions, r.truth)) for system, r in estimators.items()}
        yield "errors", "The share of test frames within each error.", result_figures.error_figure(errors)
        best: dict[str, list[TrackResult]] = {
            s: _track_results(test[s], _SHOWN_TRACKS) for s in (Refined.name, Tracked.name) if s in test
        }
        best = best or {
            system: _track_results(results, _SHOWN_TRACKS) for system, results in list(estimators.items())[:1]
        }
        caption = "The first test tracks beside the array, and their errors. Bands are 95% intervals."
        yield "tracks", caption, result_figures.tracks_figure(best, config)
    yield _ambiguity(experiment, estimators)
    for network, each in products.networks(experiment).items():
        curve = read_json(experiment.exp / network / "model.json", "Rerun stage 3.")["learning_curve"]
        yield (
            f"learning_{network}",
            f"The learning curve of the {network} network.",
            setting_figures.learning_figure(curve, network, scaled=not each.on_tracks),
        )
    yield "setting", "The ocean and the array.", setting_figures.setting_figure(config)


def _ambiguity(experiment: Experiment, results: dict[str, Decoded]) -> Captioned:
    config = experiment.config
    if config.measured:
        recordings = open_recordings(config.measured.paths, config)
        observation = next(next(iter(recordings.values())).blocks()).observation
        truth = next(iter(results.values())).truth[0]
    else:
        shown = [decoded.columns["utt"][0] for decoded in results.values()]
        track = next(track for track in make_tracks(config, "test") if track.name in shown or not shown)
        observation, truth = Simulator(config).observe(track).first_window(), track.truth[0]
    mfp = Mfp(Model(Mfp.name, config, load_waveguide(experiment.waveguide_path)))
    surface = mfp.matched.searcher.ambiguity(mfp.scene(observation))
    marks = {
        system: decoded.positions[0]
        for system, decoded in results.items()
        if system in (Mfp.name, Steered.name, Refined.name)
    }
    caption = f"The ambiguity surface of the first test frame, in the nominal ocean ({config.mfp.processor})."
    return "ambiguity", caption, result_figures.ambiguity_figure(*surface, truth, marks)
