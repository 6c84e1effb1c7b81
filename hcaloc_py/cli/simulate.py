"""Commands that test a model: simulate and score."""

from pathlib import Path
from typing import Any

import click

from hcaloc_py.cli.recordings import any_path, force_option, new_file, position_option


@click.command()
@position_option
@click.option("--start", metavar="TIME", help="When the recording starts, if the track has no time_utc.")
@click.argument("track", type=any_path)
@click.argument("truth", type=any_path)
def score(track: Path, truth: Path, array_position: tuple[float, float] | None, start: str | None) -> None:
    """Compare a track with a truth or GPS table, and print its errors as CSV.

    If the truth has a source column, a row for each source follows that of them all.
    """
    from hcaloc_py import api
    from hcaloc_py.evaluation.csv_text import rows_text

    scores = api.score_sources(track, truth, array_position, start)
    rows = [({"source": name or "all"} if len(scores) > 1 else {}) | figures for name, figures in scores.items()]
    click.echo(rows_text(rows), nl=False)


@click.command()
@click.option("--config", type=any_path, required=True, metavar="FILE", help="The ocean, array and signal.")
@click.option("--azimuth-deg", type=click.FloatRange(-360, 360), default=60, show_default=True, help="At the start.")
@click.option("--range-km", type=click.FloatRange(0, 500), help="At the start. Default: the middle of the limits.")
@click.option("--depth-m", type=click.FloatRange(0, 11000), help="At the start. Default: the middle of the limits.")
@click.option("--speed-m-s", type=click.FloatRange(0, 30), default=3, show_default=True)
@click.option("--heading-deg", type=click.FloatRange(-360, 360), default=120, show_default=True)
@click.option("--depth-rate-m-s", type=click.FloatRange(-2, 2), default=0, help="Downward.")
@click.option("--duration-s", type=click.FloatRange(0.1, 1e6), default=180, show_default=True)
@click.option("--sample-rate-hz", type=click.IntRange(1, 10**6), help="Default: the config's.")
@click.option("--snr-db", type=click.FloatRange(-80, 80), help="In the config's sense. Default: the config's.")
@click.option("--broadband", is_flag=True, help="Noise over the whole band, of the same power as the tones.")
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="KEY=VALUE,...",
    help="Once for each source, as 'azimuth_deg=200, level_db=10, spectrum=sweeps'. The options above are its "
    "defaults. It also takes frequencies_hz, band_hz, wander_percent, wander_s, call_s and call_interval_s.",
)
@click.option("--unknown-ocean", is_flag=True, help="Draw the ocean from the config's uncertainty.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--truth", type=new_file, help="Default: OUTPUT with the suffix .truth.csv.")
@force_option
@click.argument("output", type=new_file)
def simulate(output: Path, config: Path, truth: Path | None, force: bool, **options: Any) -> None:
    """Render moving sources, in the config's noise, to a multichannel WAV, and write their true tracks."""
    from hcaloc_py.config.load import files_of
    from hcaloc_py.files import check_outputs
    from hcaloc_py.formats.outputs import SIMULATED_SOUND, SIMULATED_TRUTH
    from hcaloc_py.recipe.synthesis import synthesise

    truth = truth or output.with_suffix(".truth.csv")
    check_outputs([(output, SIMULATED_SOUND), (truth, SIMULATED_TRUTH)], files_of(config), force)
    synthesise(config, output, truth, **options)
    click.echo(f"Wrote {output} and {truth}", err=True)


COMMANDS = (score, simulate)
