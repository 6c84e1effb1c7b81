"""The entry point, and the one place where faults become messages."""

import logging
import os
import sys

import click

from hcaloc_py import __version__
from hcaloc_py.cli import calibrate, kaldi, pages, recipe, recordings, simulate, survey
from hcaloc_py.errors import HcalocError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="hcaloc")
def hcaloc() -> None:
    """Locate an underwater sound source from a hydrophone array."""


for module in (survey, recordings, pages, simulate, calibrate, recipe, kaldi):
    for command in module.COMMANDS:
        hcaloc.add_command(command)


def main() -> None:
    # Our matrices are small, and the work is split by jobs: BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="Note: %(message)s")
    try:
        hcaloc()
    except HcalocError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename or 'a file'}: {error.strerror}. Check the path, its permissions and free disk."
        )
    except MemoryError:
        sys.exit("Error: out of memory. Use fewer jobs, sensors, frequencies or frames a track.")
