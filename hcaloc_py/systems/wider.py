"""A second try in a wider family of oceans, for rows that the stated one does not fit. A seabed is often a guess."""

import logging
from dataclasses import replace

import numpy as np

from hcaloc_py.config.load import merged, validate
from hcaloc_py.config.schema import Config
from hcaloc_py.config.systems import MAX_OCEANS
from hcaloc_py.cores import core_count
from hcaloc_py.errors import HcalocError
from hcaloc_py.inference.chances import SIGNIFICANT
from hcaloc_py.inference.estimates import Estimates, OceanFit, Status
from hcaloc_py.inference.posterior import Posterior
from hcaloc_py.numerics import TINY
from hcaloc_py.propagation.tabulate import fit_surrogate
from hcaloc_py.systems.base import Model

_log = logging.getLogger(__name__)

_FACTOR = 3
_POOR_FIT = 0.85  # in a family that holds the ocean, no validation track with internal waves fits worse
_MENDED = 0.5  # of the misfit: more unknowns always take up a little


def wider_models(model: Model) -> list[Model]:
    """One, with the spreads of water, seabed and tilt tripled. None, if it has none, or that ocean cannot be."""
    config, layers = model.config, model.config.ocean.sediment
    most = {
        "upper_speed_m_s": 50,
        "thermocline_depth_m": np.inf,
        "seabed_speed_m_s": 300,
        "sediment_thickness_m": 0.85 * layers[0].thickness_m if layers else 0,
        "seabed_density_g_cm3": 0.45,
        "seabed_attenuation_percent": 90,
        "array_tilt_deg": 6,  # three times the default: a user who states more has thought of the current
    }
    widths = {name: width for name, width in config.half_widths().items() if name in most}
    if not widths:
        return []
    spreads = {name: max(width, min(_FACTOR * width, most[name])) for name, width in widths.items()}
    _log.warning("some rows fit no ocean within [uncertainty], so a family with wider spreads is tried")
    try:
        changes = {"uncertainty": spreads, "mfp": {"oceans": min(_FACTOR * config.mfp.oceans, MAX_OCEANS)}}
        wider = validate(merged(config.model_dump(), changes), "the wider family")
        return [Model("focalized", wider, fit_surrogate(wider, core_count()))]
    except HcalocError:
        return []


def misfitted(estimates: Estimates, posterior: Posterior) -> np.ndarray:
    """Each tone counts alike here, since a loud one that fits would hide the rest."""
    found = posterior.assessment
    misfit = (found.misfit - SIGNIFICANT * found.misfit_sigma).clip(0)[:, None] * found.misfit_shares
    fit = 1 - np.mean(misfit / (found.signal + misfit + TINY), axis=1)
    return np.isin(estimates.status, [Status.POOR_FIT, Status.AMBIGUOUS]) & (fit < _POOR_FIT)


def mends(first: Estimates, second: Estimates) -> np.ndarray:
    return (first.status != Status.OK) & (second.status == Status.OK) & (1 - second.fit < _MENDED * (1 - first.fit))


def in_terms_of(config: Config, wider: Config, estimates: Estimates) -> Estimates:
    """Rows of the wider family, with their ocean scaled to the config's spreads."""
    assert estimates.ocean
    values, covariance, precision, leverage = estimates.ocean
    ratio = np.divide(list(wider.half_widths().values()), list(config.half_widths().values()))
    ocean = OceanFit(values * ratio, covariance * np.outer(ratio, ratio), precision / ratio**2, leverage / ratio)
    return replace(estimates, ocean=ocean)
