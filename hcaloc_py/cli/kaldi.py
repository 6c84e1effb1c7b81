"""Commands for Kaldi's install, jobs and files."""

import os
import sys
from pathlib import Path

import click

from hcaloc_py.cli.recordings import force_option


@click.command()
def doctor() -> None:
    """Say what is installed and what is missing."""
    from hcaloc_py.recipe.doctor import findings

    found = findings()
    for mark, subject, detail in found:
        click.echo(f"{mark:8}{subject:20}{detail}")
    sys.exit(any(mark == "MISSING" for mark, _, _ in found))


@click.command("install-kaldi")
@click.option("--gpu", is_flag=True, help="The CUDA build, a download of 1.8 GB.")
def install_kaldi(gpu: bool) -> None:
    """Install Kaldi from conda-forge unless it is there, and print its folders as a PATH."""
    from hcaloc_py.kaldi import install

    click.echo(os.pathsep.join(map(str, install.ensure_installed(gpu))))


@click.command(hidden=True, context_settings={"ignore_unknown_options": True, "help_option_names": []})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def launch(arguments: tuple[str, ...]) -> None:
    """Run jobs on this machine. Takes the arguments of Kaldi's run.pl."""
    from hcaloc_py.kaldi import launcher

    launcher.launch(list(arguments))


@click.command()
@click.argument("dump", type=click.Path(exists=True, path_type=Path))
@click.option("--utt", help="The utterance to unpack, plot or export. Default: the first; for export, all.")
@click.option("--frame", type=click.IntRange(0), help="Unpack this frame of it, counting from 0.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the frame to this image.")
@click.option("--export", type=click.Path(dir_okay=False, path_type=Path), help="Write a .npz or .mat file.")
@click.option("--config", type=click.Path(path_type=Path), help="The config of a dump that was moved alone.")
@force_option
def inspect(
    dump: Path,
    utt: str | None,
    frame: int | None,
    plot: Path | None,
    export: Path | None,
    config: Path | None,
    force: bool,
) -> None:
    """Summarise, unpack, plot or export features. DUMP is a data directory, an scp or an ark.

    Of a sound file or a wav.scp, say what it holds and when it starts.
    """
    from hcaloc_py.evaluation.sound_summary import describe_sounds, sounds_in

    if sounds := sounds_in(dump):
        if utt or frame is not None or plot or export or config:
            raise click.UsageError(f"{dump} is a recording, and these options are for features. Try `hcaloc locate`.")
        for line in describe_sounds(sounds):
            click.echo(line)
        return
    from hcaloc_py.evaluation.inspection import inspect_dump

    click.echo("\n".join(inspect_dump(dump, utt, frame, plot, export, config, force)))


COMMANDS = (doctor, install_kaldi, launch, inspect)
