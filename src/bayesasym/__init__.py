"""Exact posteriors, their approximations, and the distances and risks that compare them."""

from bayesasym import datasets, models, plots, priors
from bayesasym.diagnosis import Diagnosis
from bayesasym.display import Table, scientific, slope
from bayesasym.distances import kolmogorov_distance, l1_distance
from bayesasym.errors import (
    ApproximationError,
    BoundaryError,
    ImproperPosteriorError,
    NoExpansionError,
    NotIdentifiedError,
    SeparationError,
)
from bayesasym.expressions import theta, x
from bayesasym.fit import Fit
from bayesasym.grid import GridPosterior
from bayesasym.laplace import laplace
from bayesasym.logistic import Fits, logistic, logistic_many
from bayesasym.model import Model
from bayesasym.posterior import Posterior
from bayesasym.prior import Prior
from bayesasym.slider import Slider

__all__ = [
    "ApproximationError",
    "BoundaryError",
    "Diagnosis",
    "Fit",
    "Fits",
    "GridPosterior",
    "ImproperPosteriorError",
    "Model",
    "NoExpansionError",
    "NotIdentifiedError",
    "Posterior",
    "Prior",
    "SeparationError",
    "Slider",
    "Table",
    "datasets",
    "kolmogorov_distance",
    "l1_distance",
    "laplace",
    "logistic",
    "logistic_many",
    "models",
    "plots",
    "priors",
    "scientific",
    "slope",
    "theta",
    "x",
]
