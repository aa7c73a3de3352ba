"""Exact posteriors, their approximations, and the distances and risks that compare them."""

from bayesasym import datasets, estimates, models, plots, priors
from bayesasym.coefficients import risk_coefficients
from bayesasym.contact import Contact, contact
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
from bayesasym.information import Information, information
from bayesasym.laplace import laplace
from bayesasym.logistic import Fits, logistic, logistic_many
from bayesasym.marginal.samples import Samples
from bayesasym.model import Model
from bayesasym.posterior import Posterior
from bayesasym.prior import Prior
from bayesasym.risk import bayes_risk, excess_risk, integrated_risk, marginal_mean
from bayesasym.slider import Slider
from bayesasym.statistic import Statistic
from bayesasym.tierney_kadane import tierney_kadane

__all__ = [
    "ApproximationError",
    "BoundaryError",
    "Contact",
    "Diagnosis",
    "Expansion",
    "Fit",
    "Fits",
    "Formulas",
    "GridPosterior",
    "ImproperPosteriorError",
    "Information",
    "Model",
    "NoExpansionError",
    "NotIdentifiedError",
    "Posterior",
    "Prior",
    "Samples",
    "SeparationError",
    "Slider",
    "Statistic",
    "Table",
    "bayes_risk",
    "contact",
    "datasets",
    "estimates",
    "excess_risk",
    "expand",
    "expect_error",
    "formulas",
    "information",
    "integrated_risk",
    "kolmogorov_distance",
    "l1_distance",
    "laplace",
    "logistic",
    "logistic_many",
    "marginal_mean",
    "models",
    "plots",
    "priors",
    "risk_coefficients",
    "slope",
    "theta",
    "tierney_kadane",
    "x",
]
