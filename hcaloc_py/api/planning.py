"""Compare arrays before a cruise."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from hcaloc_py.api.given import AnyConfig, AnyPath, load_config
from hcaloc_py.config.load import merged, validate
from hcaloc_py.config.schema import Config, Tracks
from hcaloc_py.cores import core_count, in_order
from hcaloc_py.errors import HcalocError
from hcaloc_py.files import check_outputs, write_text
from hcaloc_py.formats.outputs import DESIGN_PAGE
from hcaloc_py.recipe import progress as bars

if TYPE_CHECKING:
    from hcaloc_py.evaluation.design import Design

_MOST_ARRAYS = 8
_MOST_DB = 300


def _named(configs: Sequence[AnyConfig] | Mapping[str, AnyConfig]) -> dict[str, AnyConfig]:
    """Files go by their stems, or by their paths where two share one."""
    if isinstance(configs, str) or not isinstance(configs, Sequence | Mapping) or not 0 < len(configs) <= _MOST_ARRAYS:
        raise HcalocError(f"give from 1 to {_MOST_ARRAYS} configs, in a list or in a dict by name.")
    if isinstance(configs, Mapping):
        if configs.keys() <= {*Config.model_fields, "base", "data_dir"}:
            raise HcalocError("that is one config. Give it in a list.")
        return {str(name): config for name, config in configs.items()}
    paths = [Path(each if isinstance(each, str | os.PathLike) else f"array {n}") for n, each in enumerate(configs, 1)]
    if len(set(paths)) < len(paths):
        raise HcalocError(f"{max(paths, key=paths.count)} is given twice. Give each config once.")
    stems = [path.stem for path in paths]
    return dict(zip(stems if len(set(stems)) == len(stems) else map(str, paths), configs))


def _site(config: AnyConfig, snr_db: float | None) -> Config:
    """With one source, whatever its test tracks hold, and with windows that overlap as a recording's do."""
    site = load_config(config)
    if snr_db is not None:
        site = validate(merged(site.model_dump(), {"signal": {"snr_db": snr_db, "snr_over": "bin"}}), "an option")
    return site.model_copy(update={"tracks": Tracks(), "signal": site.signal.model_copy(update={"sliding": True})})


def design(
    configs: Sequence[AnyConfig] | Mapping[str, AnyConfig],
    *,
    snr_db: float | None = None,
    source_level_db: float | None = None,
    noise_level_db: float | None = None,
    azimuth_deg: float = 45,
    depth_m: float | None = None,
    page: AnyPath | None = None,
    force: bool = False,
    progress: bool = False,
) -> list[Design]:
    """What each config's array could do, as `hcaloc design` works it out. With `page`, that is written too."""
    from hcaloc_py.evaluation.design import Design
    from hcaloc_py.inference.performance import Levels

    given = [level for level in (source_level_db, noise_level_db) if level is not None]
    if len(given) == 1 or (given and snr_db is not None):
        raise HcalocError("give both a source level and a noise level, or else a received SNR, or none of them.")
    if not (all(abs(level) <= _MOST_DB for level in given) and np.isfinite(azimuth_deg)):
        raise HcalocError(f"the levels must be within {_MOST_DB} dB of 1 uPa, and the azimuth a number.")
    levels, sites = Levels(*given) if given else None, {n: _site(c, snr_db) for n, c in _named(configs).items()}
    check_outputs([(None if page is None else Path(page), DESIGN_PAGE)], [], force)
    designs: list[Design] = []
    with threadpool_limits(1, "blas"), bars.shares("design", shown=progress) as show:
        for each in in_order(lambda n: Design.of(n, sites[n], levels, azimuth_deg % 360, depth_m), sites, core_count()):
            designs.append(each)
            show(len(designs) / len(sites))
    if page is not None:
        from hcaloc_py.evaluation.design_page import design_html

        write_text(Path(page), design_html(designs, levels))
    return designs
