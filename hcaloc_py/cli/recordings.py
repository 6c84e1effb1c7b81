"""Commands for recordings: locate and prepare."""

import re
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hcaloc_py.errors import HcalocError

if TYPE_CHECKING:
    from hcaloc_py.systems.base import Model

any_path = click.Path(path_type=Path)
new_file = click.Path(dir_okay=False, path_type=Path)
position_option = click.option(
    "--array-position",
    type=(click.FloatRange(-90, 90), click.FloatRange(-180, 360)),
    metavar="LAT LON",
    help="The array centre in decimal degrees, north and east.",
)
force_option = click.option(
    "--force", is_flag=True, help="Replace files that hcaloc did not write, but never an input."
)


def _plugins(context: click.Context, parameter: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        return ()
    from hcaloc_py.systems.plugins import load_plugin

    return tuple(map(load_plugin, names))


plugin_option = click.option(
    "--plugin", multiple=True, callback=_plugins, metavar="FILE", help="A .py file or module with your own systems."
)


def _channel_list(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    channels: list[int] = []
    for part in re.split(r"[,;\s]+", text.strip()):
        if not (match := re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)):
            raise click.BadParameter(f"{part!r} is not a channel or a range. Write a list such as 1-12,14,16.")
        first, last = int(match[1]), int(match[2] or match[1])
        channels += range(first, last + 1) if first <= last else range(first, last - 1, -1)
    return channels


def _together(*options: Callable) -> Callable:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


channel_options = _together(
    click.option("--channels", callback=_channel_list, metavar="LIST", help="Each sensor's channel, as 3-52. 0: none."),
    click.option("--exclude", callback=_channel_list, metavar="LIST", help="Channels to leave out, as 7,20-22."),
)
clock_options = _together(
    click.option("--start", metavar="TIME", help="When the first file starts. Default: its name or header."),
    click.option(
        "--time-pattern", metavar="PATTERN", help="The time in the names, as %d%m%y_%H%M%S. none: use no times."
    ),
    click.option("--sample-rate-hz", type=float, help="Of SIO files, which state none."),
)
model_options = _together(  # those of the commands that run a model over recordings
    click.option("--model", type=any_path, metavar="DIR", help="A model directory: exp/NAME/SYSTEM."),
    click.option("--config", type=any_path, metavar="FILE", help="A config, in the place of a model."),
    click.option("--system", metavar="NAME", help="With --config: focalized (the default), mfp or tracked."),
    plugin_option,
    channel_options,
    click.option("--spectrum", type=click.Choice(["auto", "tones", "broadband", "calls"]), help="The kind of source."),
    position_option,
    clock_options,
    force_option,
)


def open_model(
    model: Path | None, config: Path | None, system: str | None, plugin: object = (), **settings: Any
) -> Model:
    """A plugin has been loaded by its option."""
    from hcaloc_py import api

    if model and not config:
        opened = api.load_model(model)
        if system not in (None, opened.system):
            raise HcalocError(
                f"{model} is a model of {opened.system}, not {system}. Give {model.parent / str(system)}."
            )
    elif config and not model:
        opened = api.model_from_config(config, system or "focalized", progress=True)
    else:
        raise click.UsageError("Give either --model DIR or --config FILE.")
    return api.configured(opened, **settings)


def inputs_of(recording: tuple[Path, ...], options: dict[str, Any]) -> list[Path]:
    from hcaloc_py.config.load import files_of
    from hcaloc_py.frontend.inputs import files_read
    from hcaloc_py.systems.plugins import plugin_file

    settings = options["model"].iterdir() if options["model"] else files_of(options["config"])
    return [*files_read(recording), *settings, *filter(None, map(plugin_file, options["plugin"]))]


def pop_reading(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.pop(name) for name in ("start", "time_pattern", "sample_rate_hz")}


@click.command()
@model_options
@click.option("-o", "--output", type=new_file, help="Write the CSV here, not to standard output; or NetCDF, to a .nc.")
@click.option("--plot", type=new_file, help="Draw the track to this .png, .pdf or .svg.")
@click.option("--truth", type=any_path, metavar="FILE", help="A truth or GPS table, to draw on the plot.")
@click.option("--geojson", type=new_file, help="Write the track as GeoJSON. Needs the array's position.")
@click.option("--ocean", is_flag=True, help="Add columns for the fitted ocean, and its errors.")
@click.option("--keep-rejected", is_flag=True, help="Give positions on rows that are not ok too.")
@click.argument("recording", nargs=-1, required=True, type=any_path)
def locate(
    recording: tuple[Path, ...],
    output: Path | None,
    plot: Path | None,
    truth: Path | None,
    geojson: Path | None,
    ocean: bool,
    keep_rejected: bool,
    force: bool,
    **options: Any,
) -> None:
    """Locate the source in a recording, and print its track as CSV.

    RECORDING is a multichannel sound file, consecutive files, one file a sensor, a Kaldi wav.scp, or spectra
    or covariances in a .npz, .mat or SAGA's .in. A bad file among good ones is skipped, and the exit status is 1.
    """
    from hcaloc_py import api
    from hcaloc_py.evaluation import track_table
    from hcaloc_py.evaluation.csv_text import csv_text
    from hcaloc_py.files import check_outputs, write_json, write_text
    from hcaloc_py.formats.netcdf_tracks import NETCDF_TRACK, is_netcdf, write_netcdf
    from hcaloc_py.formats.outputs import GEOJSON, TRACK, TRACK_PLOT, TRACK_PLOT_MARK
    from hcaloc_py.formats.truth import read_truth_table

    reading = pop_reading(options)
    model = open_model(**options)
    outputs = [
        (output, NETCDF_TRACK if output and is_netcdf(output) else TRACK),
        (plot, TRACK_PLOT),
        (geojson, GEOJSON),
    ]
    check_outputs(outputs, [*inputs_of(recording, options), *filter(None, [truth])], force)
    if truth and not plot:
        raise click.UsageError("--truth is drawn on the plot: give --plot too. hcaloc score gives the errors.")
    if truth:  # so that a bad table is refused before the long work
        read_truth_table(truth, model.config.array.position)
    shape = model.config.array_shape
    if geojson and (shape.vertical or model.config.array.latitude_deg is None):
        cause = "a vertical array has no bearing. Leave it out" if shape.vertical else "give --array-position"
        raise HcalocError(f"--geojson needs the source's place on the map: {cause}.")
    try:
        track, skipped = (
            api.locate(model, recording, **reading, ocean=ocean, keep_rejected=keep_rejected, progress=True),
            None,
        )
    except api.SkippedFiles as error:
        track, skipped = error.track, error
    if output and is_netcdf(output):
        write_netcdf(output, track, {"system": model.system, "input_files": "\n".join(map(str, recording))})
    elif output:
        write_text(output, csv_text(track))
    else:
        click.echo(csv_text(track), nl=False)
    if shape.vertical:
        click.echo("Note: a vertical array cannot tell azimuth, so that column is empty.", err=True)
    elif shape.axis_deg is not None:
        click.echo(
            "Note: a line cannot tell left from right: mirror_azimuth_deg is as likely as azimuth_deg.",
            err=True,
        )
    if geojson:
        write_json(geojson, track_table.geojson(track))
    if plot:
        from hcaloc_py.evaluation.drawing import save
        from hcaloc_py.evaluation.track_figure import track_figure
        from hcaloc_py.evaluation.truth import truth_beside

        true = truth_beside(track, truth, shape) if truth else None
        save(track_figure(track, model.config, model.system, true), plot, TRACK_PLOT_MARK)
    if skipped:
        raise skipped


@click.command()
@model_options
@click.option("--truth", type=any_path, required=True, help="A truth or GPS table, with the source's depth.")
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), required=True, metavar="DIR")
@click.argument("recording", nargs=-1, required=True, type=any_path)
def prepare(recording: tuple[Path, ...], truth: Path, output: Path, force: bool, **options: Any) -> None:
    """Make a Kaldi data directory of labelled recordings, to list under a network's extra_data.

    With --config, --system names the network: steered (the default) or paper.
    """
    from hcaloc_py.files import check_outputs
    from hcaloc_py.formats.outputs import prepared_files
    from hcaloc_py.frontend.inputs import Reading, open_recordings, skipped_text
    from hcaloc_py.recipe import labelled
    from hcaloc_py.systems.builtin import Focalized
    from hcaloc_py.systems.checked_config import check_trainable

    reading, faults = Reading(**pop_reading(options)), list[str]()
    network = None
    if options["config"]:
        network, options["system"] = labelled.network_for(options["system"], needed=True), Focalized.name
    model = open_model(**options)
    network = network or labelled.network_for(model.system)
    check_trainable(model.config, [network.name])
    check_outputs(prepared_files(output), [truth, *inputs_of(recording, options)], force)
    recordings = open_recordings(recording, model.config, reading, faults.append)
    utterances, frames = labelled.prepare(
        model,
        network,
        recordings,
        labelled.truths_for(recordings, truth, model.config),
        output,
    )
    click.echo(f"{output}: {utterances} utterances, {frames} frames")
    if faults:
        raise HcalocError(skipped_text(faults))


COMMANDS = (locate, prepare)
