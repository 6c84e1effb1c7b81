"""Self-contained pages from the templates beside this file. Every value is escaped."""

import base64
import math
from collections.abc import Iterable
from typing import Any

from jinja2 import Environment, PackageLoader

from hcaloc_py.evaluation.metrics import COORDINATES


def shown(value: float | None) -> str:
    """A size, to three digits."""
    if value is None or not math.isfinite(value):
        return "-"
    if isinstance(value, int):
        return str(value)
    return f"{value:.{min(6, max(0, 2 - math.floor(math.log10(value))))}f}" if value > 0 else "0"


def rendered(kind: str, title: str, images: Iterable[tuple[str, bytes]], **values: Any) -> str:
    """From the template KIND.html. `images` are captions with their PNGs."""
    environment = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0], "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(shown=shown, base64=lambda png: base64.b64encode(png).decode())
    page = environment.get_template(f"{kind}.html").render(
        kind=kind, title=title, images=images, coordinates=COORDINATES, **values
    )
    return page.encode(errors="backslashreplace").decode()  # a file's name need not be Unicode
