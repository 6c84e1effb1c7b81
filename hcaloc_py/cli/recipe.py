"""Commands that make the recipe, and that run.sh and its jobs call."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hcaloc_py.cli.recordings import plugin_option

if TYPE_CHECKING:
    from hcaloc_py.kaldi.jobs import Queue
    from hcaloc_py.recipe.experiment import Options

config_argument = click.argument("config", type=click.Path(path_type=Path))
stage_number = click.IntRange(0, 5)
data_dir = click.Path(exists=True, file_okay=False, resolve_path=True)
_CLUSTER_TRAIN_JOBS = 4


def run_options(command: Callable) -> Callable:
    for option in (
        click.option("--nj", type=click.IntRange(1, 1024), default=1),
        click.option("--cmd", default="hcaloc launch"),
        click.option("--trainer", type=click.Choice(["default", "stock"]), default="default"),
        click.option("--train-jobs", type=click.IntRange(1, 64)),
        click.option("--use-gpu", type=bool, default=False),
        click.option("--train-data", type=data_dir),
        click.option("--test-data", type=data_dir),
        plugin_option,
    ):
        command = option(command)
    return command


def _queue_and_options(
    nj: int, cmd: str, train_jobs: int | None, plugin: tuple[str, ...], **others: Any
) -> tuple[Queue, Options]:
    from hcaloc_py.kaldi.jobs import Queue
    from hcaloc_py.recipe.experiment import Options

    queue = Queue(cmd, nj, plugin)
    return queue, Options(train_jobs=train_jobs or (1 if queue.local else min(nj, _CLUSTER_TRAIN_JOBS)), **others)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Make a copy of the recipe in DIR."""
    from hcaloc_py.recipe.template import copy_recipe

    copy_recipe(folder)
    click.echo(f"Try it with: {shlex.quote(str(folder.resolve() / 'run.sh'))} --config conf/mini.toml")


@click.command(hidden=True)
@config_argument
@click.argument("first", type=stage_number)
@click.argument("last", type=stage_number)
@run_options
def check(config: Path, first: int, last: int, **options: Any) -> None:
    """Refuse, before any work, a run of these stages that could not finish."""
    from hcaloc_py.recipe.stages import check_run

    check_run(config, first, last, *_queue_and_options(**options))


@click.command(hidden=True)
@click.argument("number", type=stage_number)
@config_argument
@run_options
def stage(number: int, config: Path, **options: Any) -> None:
    """Run one stage of the recipe in the current folder."""
    from hcaloc_py.recipe.stages import run_stage

    run_stage(number, config, *_queue_and_options(**options))


@click.command(hidden=True)
@click.argument("kind", type=click.Choice(["features", "train", "finish", "decode", "gpu"]))
@click.argument("name")
@click.argument("subject")
@click.option("--share", type=(int, int), default=(1, 1))
@click.option("--threads", default=1)
@click.option("--epoch", default=1)
@plugin_option
def job(kind: str, name: str, subject: str, share: tuple[int, int], threads: int, epoch: int, plugin: object) -> None:
    """Run one job of a stage."""
    if kind == "gpu":
        from hcaloc_py.kaldi.gpu import require_gpu

        return require_gpu()
    from hcaloc_py.recipe.experiment import Experiment

    experiment = Experiment.reopen(name)
    if kind == "features":
        from hcaloc_py.recipe.extraction import features_job

        features_job(experiment, subject, *share)
    elif kind == "decode":
        from hcaloc_py.recipe.decoding import decode_job

        decode_job(experiment, subject, *share)
    else:
        from hcaloc_py.recipe.training import trainer_for

        trainer = trainer_for(experiment, subject)
        if kind == "train":
            trainer.train(epoch, threads, *share, experiment.options.use_gpu)
        if kind == "finish" or experiment.options.finishes_epoch(share[1]):
            trainer.finish(epoch, threads)


@click.command("with-programs", hidden=True, context_settings={"allow_interspersed_args": False})
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def with_programs(folder: Path, command: tuple[str, ...]) -> None:
    """Run a queue's COMMAND, with each word that names a program in FOLDER replaced by its path."""
    paths = {program.name: str(program) for program in folder.iterdir()}
    os.execvp(command[0], [paths.get(word, word) for word in command])


COMMANDS = (init, check, stage, job, with_programs)
