"""Commands that write a page: explain and design."""

from pathlib import Path
from typing import Any

import click

from hcaloc_py.cli.recordings import any_path, force_option, inputs_of, model_options, new_file, open_model, pop_reading

page_option = click.option("-o", "--output", type=new_file, metavar="PAGE", help="Write the page to this .html.")


@click.command()
@page_option
@click.option("--snr-db", type=float, help="As received, in a tone's bin. Default: each config's own.")
@click.option("--source-level-db", type=float, help="Of each tone, re 1 uPa at 1 m, in the place of an SNR.")
@click.option("--noise-level-db", type=float, help="With a source level: the noise's, re 1 uPa^2/Hz.")
@click.option("--azimuth-deg", type=float, default=45, show_default=True, help="Of the maps over range and depth.")
@click.option("--depth-m", type=float, help="Of the maps over bearing and range. Default: midway in source.depth_m.")
@force_option
@click.argument("config", nargs=-1, required=True, type=any_path)
def design(config: tuple[Path, ...], output: Path | None, force: bool, **options: Any) -> None:
    """Compare arrays before a cruise, with no training, and print the table as CSV.

    The page has maps of the bound, of the highest sidelobe and of where a source is heard, for each CONFIG.
    """
    from hcaloc_py import api
    from hcaloc_py.config.load import files_of
    from hcaloc_py.evaluation.csv_text import rows_text
    from hcaloc_py.files import check_outputs
    from hcaloc_py.formats.outputs import DESIGN_PAGE

    check_outputs(
        [(output, DESIGN_PAGE)], [file for each in config if each.is_file() for file in files_of(each)], force
    )
    designs = api.design(config, **options, page=output, force=force, progress=True)
    click.echo(rows_text([each.summary for each in designs]), nl=False)


@click.command()
@model_options
@click.option("--time", required=True, metavar="T", help="A row's time_s or time_utc. The nearest is taken.")
@click.option("--source", type=click.IntRange(1), default=1, help="Which of several, from the loudest. Default: 1.")
@click.option("--key", help="Which recording of a wav.scp.")
@page_option
@click.option("--arrays", type=new_file, metavar="FILE", help="Save what the page shows to this .npz.")
@click.argument("recording", nargs=-1, required=True, type=any_path)
def explain(recording: tuple[Path, ...], output: Path | None, arrays: Path | None, force: bool, **options: Any) -> None:
    """Show why one row of a track is what it is, and print the reason for its status.

    The page has the ambiguity surface, the bearing scan, each tone's and each sensor's fit, and the fitted ocean and
    array. RECORDING and the options are those of locate.
    """
    from hcaloc_py import api
    from hcaloc_py.files import check_outputs
    from hcaloc_py.formats.outputs import EXPLAIN_ARRAYS, EXPLAIN_PAGE

    chosen = pop_reading(options) | {name: options.pop(name) for name in ("time", "source", "key")}
    model = open_model(**options)
    check_outputs([(output, EXPLAIN_PAGE), (arrays, EXPLAIN_ARRAYS)], inputs_of(recording, options), force)
    found = api.explain(model, recording, **chosen, page=output, arrays=arrays, force=force)
    click.echo("\n".join([f"{found.time_s:.1f} s is {found.reason}", *found.notes]))


COMMANDS = (explain, design)
