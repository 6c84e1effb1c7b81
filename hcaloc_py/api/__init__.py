"""The Python API, which the commands call. docs/python.md describes it."""

from hcaloc_py.api.acoustics import bound, modes, replicas, transmission_loss
from hcaloc_py.api.data import covariances, dataset, simulate
from hcaloc_py.api.explaining import explain
from hcaloc_py.api.first_look import Survey, survey
from hcaloc_py.api.given import load_config
from hcaloc_py.api.models import configured, load_model, load_plugin, model_from_config, save_model, train
from hcaloc_py.api.planning import design
from hcaloc_py.api.recordings import SkippedFiles, calibrate, locate, score, score_sources
from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.inference.estimates import Estimates
from hcaloc_py.observation import Observation
from hcaloc_py.recipe.calibrating import Calibration
from hcaloc_py.systems.base import Model, System, TrainingData, register
from hcaloc_py.systems.explanation import Explanation

__all__ = [
    "Calibration",
    "Config",
    "Estimates",
    "Explanation",
    "HcalocError",
    "Model",
    "Observation",
    "SkippedFiles",
    "Survey",
    "System",
    "TrainingData",
    "bound",
    "calibrate",
    "configured",
    "covariances",
    "dataset",
    "design",
    "explain",
    "load_config",
    "load_model",
    "load_plugin",
    "locate",
    "model_from_config",
    "modes",
    "register",
    "replicas",
    "save_model",
    "score",
    "score_sources",
    "simulate",
    "survey",
    "train",
    "transmission_loss",
]
