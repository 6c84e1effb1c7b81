"""Commands that run.sh and its jobs call."""

from pathlib import Path

import click

config_argument = click.argument("config", type=click.Path(path_type=Path))
stage_number = click.IntRange(0, 5)


@click.command(hidden=True)
@config_argument
@click.argument("first", type=stage_number)
@click.argument("last", type=stage_number)
def check(config: Path, first: int, last: int) -> None:
    """Refuse, before any work, a run of these stages that could not finish."""
    from hcaloc_py.recipe.stages import check_run

    check_run(config, first, last)


@click.command(hidden=True)
@click.argument("number", type=stage_number)
@config_argument
@click.option("--nj", type=click.IntRange(1, 1024), default=1)
@click.option("--cmd", default="hcaloc launch")
def stage(number: int, config: Path, nj: int, cmd: str) -> None:
    """Run one stage of the recipe in the current folder."""
    from hcaloc_py.kaldi.jobs import Queue
    from hcaloc_py.recipe.stages import run_stage

    run_stage(number, config, Queue(cmd, nj))


@click.command(hidden=True)
@click.argument("kind", type=click.Choice(["features", "train", "decode"]))
@click.argument("name")
@click.argument("subject")
@click.argument("number", type=int)
@click.argument("cores", type=int)
def job(kind: str, name: str, subject: str, number: int, cores: int) -> None:
    """Run one job of a stage: a share of the work, or an epoch."""
    from hcaloc_py.recipe.experiment import Experiment

    experiment = Experiment.reopen(name)
    if kind == "features":
        from hcaloc_py.recipe.extraction import features_job

        features_job(experiment, subject, number, cores)
    elif kind == "train":
        from hcaloc_py.recipe.training import trainer_for

        trainer_for(experiment, subject).run_epoch(number, cores)
    else:
        from hcaloc_py.recipe.decoding import decode_job

        decode_job(experiment, subject, number, cores)


COMMANDS = (check, stage, job)
