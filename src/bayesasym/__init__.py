"""Exact posteriors, their approximations, and the distances and risks that compare them."""

from bayesasym import datasets, models, plots, priors
from bayesasym.diagnosis import Diagnosis
from bayesasym.display import Table, expect_error, slope
from bayesasym.distances import kolmogorov_distance, l1_distance
from bayesasym.errors import (
    ApproximationError,
    BoundaryError,
    ImproperPosteriorError,
    NoExpansionError,
    NotIdentifiedError,
    SeparationError,
)
from bayesasym.expansion import Expansion, expand
from bayesasym.expressions import theta, x
from bayesasym.fit import Fit
from bayesasym.formulas import Formulas, formulas
from bayesasym.grid import GridPosterior
from bayesasym.laplace import laplace
from bayesasym.logistic import Fits, logistic, logistic_many
from bayesasym.model import Model
from bayesasym.posterior import Posterior
from bayesasym.prior import Prior
from bayesasym.slider import Slider
from bayesasym.tierney_kadane import tierney_kadane

__all__ = [
    "ApproximationError",
    "BoundaryError",
    "Diagnosis",
    "Expansion",
    "Fit",
    "Fits",
    "Formulas",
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
    "expand",
    "expect_error",
    "formulas",
    "kolmogorov_distance",
    "l1_distance",
    "laplace",
    "logistic",
    "logistic_many",
    "models",
    "plots",
    "priors",
    "slope",
    "theta",
    "tierney_kadane",
    "x",
]
