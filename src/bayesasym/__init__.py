"""Exact posteriors, their approximations, and the distances and risks that compare them."""

from bayesasym import datasets, estimates, models, plots, priors
from bayesasym._symbolic.expressions import theta, x
from bayesasym.distances import kolmogorov_distance, l1_distance
from bayesasym.errors import (
    ApproximationError,
    BoundaryError,
    ImproperPosteriorError,
    NoExpansionError,
    NotIdentifiedError,
    SeparationError,
)
from bayesasym.estimates import Samples
from bayesasym.fisher import Information, information
from bayesasym.joint.grid import GridPosterior
from bayesasym.joint.posterior import JointPosterior
from bayesasym.models import Model, Statistic
from bayesasym.normal.diagnosis import Diagnosis
from bayesasym.normal.fit import Fit
from bayesasym.normal.laplace import laplace
from bayesasym.normal.laplace_marginal import LaplaceMarginal
from bayesasym.normal.skewed import Skewed
from bayesasym.notebook.slider import Slider
from bayesasym.posterior import Posterior
from bayesasym.priors import Prior
from bayesasym.regression.logistic import Fits, logistic, logistic_many
from bayesasym.risk.bayes import bayes_risk, excess_risk, integrated_risk, marginal_mean
from bayesasym.risk.coefficients import risk_coefficients
from bayesasym.risk.contact import Contact, contact
from bayesasym.risk.expansion_error import expansion_error
from bayesasym.series.expansion import Expansion, expand
from bayesasym.series.formulas import Formulas, formulas
from bayesasym.series.tierney_kadane import tierney_kadane
from bayesasym.tables import Table, expect_error, slope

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
    "LaplaceMarginal",
    "JointPosterior",
    "Model",
    "NoExpansionError",
    "NotIdentifiedError",
    "Posterior",
    "Prior",
    "Samples",
    "SeparationError",
    "Skewed",
    "Slider",
    "Statistic",
    "Table",
    "bayes_risk",
    "contact",
    "datasets",
    "estimates",
    "excess_risk",
    "expand",
    "expansion_error",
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
