"""The command that takes a first look at a recording."""

from pathlib import Path
from typing import Any

import click

from hcaloc_py.cli.pages import page_option
from hcaloc_py.cli.recordings import any_path, channel_options, clock_options, force_option
from hcaloc_py.errors import HcalocError


@click.command()
@page_option
@click.option("--sensors", type=any_path, metavar="FILE", help="A table of positions, or a config, for bearings.")
@click.option("--band-hz", type=(float, float), metavar="LOW HIGH", help="Default: from 5 Hz, as far as fits.")
@channel_options
@clock_options
@force_option
@click.argument("recording", nargs=-1, required=True, type=any_path)
def survey(recording: tuple[Path, ...], output: Path | None, **options: Any) -> None:
    """Take a first look at a recording, with no model, and print lines for a config.

    The page has the spectrum, a spectrogram, each channel's health, a bearing-time record, and the tones and calls,
    grouped by bearing. RECORDING is any sound that locate reads.
    """
    from hcaloc_py import api
    from hcaloc_py.frontend.inputs import skipped_text

    found = api.survey(recording, **options, page=output, progress=True)
    click.echo("\n\n".join(each.text() for each in found.recordings))
    if output:
        click.echo(f"Wrote {output}", err=True)
    if found.skipped:
        raise HcalocError(skipped_text(found.skipped))


COMMANDS = (survey,)
