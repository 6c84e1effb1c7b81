"""The command that fits a deployment."""

from pathlib import Path
from typing import Any

import click

from hcaloc_py.cli.recordings import any_path, inputs_of, model_options, new_file, open_model, pop_reading
from hcaloc_py.errors import HcalocError


@click.command()
@model_options
@click.option("-o", "--output", type=new_file, required=True, help="Write the sensor table here, as CSV.")
@click.option("--truth", type=any_path, help="The source's GPS log or truth table, to fix the place and heading.")
@click.option("--ocean", type=new_file, help="Write a .toml config with the table and the fitted ocean.")
@click.argument("recording", nargs=-1, required=True, type=any_path)
def calibrate(
    recording: tuple[Path, ...], output: Path, truth: Path | None, ocean: Path | None, force: bool, **options: Any
) -> None:
    """Fit each sensor's position, gain and phase, and write a sensor table that a config can name.

    It also names channels that are inverted or swapped. RECORDING is as for locate, and all of it is one deployment.
    """
    from hcaloc_py import api
    from hcaloc_py.files import check_outputs, replacing, write_text
    from hcaloc_py.formats.outputs import FITTED_CONFIG, SENSOR_TABLE
    from hcaloc_py.formats.sensors import survey_text
    from hcaloc_py.frontend.inputs import skipped_text
    from hcaloc_py.recipe.fitted_config import check_whole, config_text

    reading = pop_reading(options)
    model = open_model(**options)
    check_outputs([(output, SENSOR_TABLE), (ocean, FITTED_CONFIG)], [truth, *inputs_of(recording, options)], force)
    if ocean and options["model"]:
        check_whole(model.config, ocean)
    found = api.calibrate(model, recording, truth=truth, ocean=bool(ocean), **reading, progress=True)
    with replacing(output) as scratch:  # so the table stays as it was if the config cannot be written
        scratch.write_text(survey_text(found.sensors), encoding="utf-8")
        if ocean:
            write_text(ocean, config_text(found.config, ocean, output, options["config"]))
    click.echo(found.summary)
    click.echo(f"Wrote {output}{f' and {ocean}' if ocean else ''}", err=True)
    if found.skipped:
        raise HcalocError(skipped_text(found.skipped))


COMMANDS = (calibrate,)
