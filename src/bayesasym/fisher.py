"""A model's Fisher information, and the higher moments that second-order risks need."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayesasym._quadrature.observation import ACCURACY, UNDERESTIMATE, natural_sizes, score_moments
from bayesasym._symbolic.expressions import evaluate, theta
from bayesasym._symbolic.information import agrees, moments
from bayesasym._validation import TINY, Array, Values, as_finite, require
from bayesasym.errors import ApproximationError, NoExpansionError
from bayesasym.models import Model
from bayesasym.tables import Table, Tabular

MOST_SHOWN = 10  # rows of a table that is printed


@dataclass(frozen=True, repr=False)
class Information(Tabular):
    r"""The result of `information`: moments of one observation's log density :math:`\ell`.

    Attributes
    ----------
    fisher : ndarray
        :math:`I = E\,\ell'^2`.
    l3, mu11 : ndarray
        :math:`l_3 = E\,\ell'''` and :math:`\mu_{11} = E\,\ell'\ell''`.
    curvature : ndarray
        Efron's :math:`\gamma^2 = (\operatorname{Var}\ell'' - \mu_{11}^2/I)/I^2`.

    Examples
    --------
    >>> ba.information(ba.models.Exponential(), [1, 2])
    fisher      l3   mu11  curvature    slope   bias    psi
     1.000   2.000  0.000      0.000   -2.000  1.000  2.000
    0.2500  0.2500  0.000      0.000  -0.2500  2.000  8.000
    """

    fisher: Values
    l3: Values
    mu11: Values
    curvature: Values

    @property
    def slope(self) -> Values:
        r"""The derivative of the information, :math:`I' = -(l_3 + \mu_{11})`."""
        return -(self.l3 + self.mu11)

    @property
    def bias(self) -> Values:
        r"""The limit of n times the MLE's bias, :math:`b_0 = (\mu_{11} + l_3/2)/I^2`."""
        return (self.mu11 + self.l3 / 2) / self.fisher**2

    @property
    def psi(self) -> Values:
        r"""The part of the second-order risk that no prior affects, :math:`\gamma^2/I + 2b_0^2`."""
        return self.curvature / self.fisher + 2 * self.bias**2  # (12.3)

    def _table(self) -> Table:
        names = "fisher", "l3", "mu11", "curvature", "slope", "bias", "psi"
        more = ["..."] if np.size(self.fisher) > MOST_SHOWN else []
        return Table({name: [*np.ravel(getattr(self, name))[:MOST_SHOWN], *more] for name in names})


@np.errstate(all="ignore")
def information(model: Model, t: ArrayLike) -> Information:
    """Return the model's information and higher moments at each value `t` of the parameter.

    The moments usually have ten digits. Each is checked against Bartlett's identities, to six.

    Parameters
    ----------
    model : Model
        Its log density must be normalised, unless it carries a `Statistic`.
    t : array_like
        Points inside the parameter space.

    Returns
    -------
    Information
        Each of its attributes has the shape of `t`.

    Raises
    ------
    NoExpansionError
        If the model is not regular.
    ApproximationError
        If a moment is infinite, or is lost in rounding.

    Examples
    --------
    >>> found = ba.information(ba.models.Cauchy(), 0)
    >>> print(f"{found.fisher:.6f} {found.curvature:.6f}")
    0.500000 2.500000
    """
    if not isinstance(model, Model):
        raise ValueError(f"model must be a Model, not a {type(model).__name__}.")
    model.require_no_covariates("information")
    points = as_finite(t, "t")
    lower, upper = model.parameter_space
    require((points > lower) & (points < upper), points, "t", "lie inside the parameter space")
    rows = _moments(model, points.ravel())
    if (failed := np.isnan(rows[0])).any():
        raise _explain_failure(model, points.ravel()[failed][0])
    return Information(*(row.reshape(points.shape)[()] for row in rows))


def information_or_nan(model: Model, points: Array) -> Information:
    """Return `information` for a row of points, with NaN at each where the moments fail."""
    return Information(*_moments(model, points))


def require_true_statistic(model: Model) -> None:
    """Raise unless the model's `Statistic`, if it has one, belongs to its log density."""
    if not (statistic := model.statistic):
        return
    formulas = model.log_density, statistic.log_density, statistic.mean
    if not agrees(*formulas, model.parameter_space, model.sample_space):
        raise ValueError(
            "The model's statistic does not belong to its log_density: the two give different "
            "information. Check the statistic's law and mean at n = 1."
        )


def _moments(model: Model, points: Array) -> Array:
    if model.statistic:
        require_true_statistic(model)
        formulas = moments(model.statistic.log_density, model.statistic.mean)
        return np.array([*(evaluate(f, theta, points) for f in formulas), 0 * points])
    return _of_any_model(model, points) if points.size else np.zeros((4, 0))


def _of_any_model(model: Model, points: Array) -> Array:
    means, sizes, errors = score_moments(model.log_density, model.sample_space, points)
    first, second, third = means[1:4] / means[0]
    first_squared, first_second, second_squared, first_cubed = means[4:] / means[0]
    # With central moments, the errors of the quadrature cancel from a curvature that is zero.
    fisher = first_squared - first**2
    mu11 = first_second - first * second
    curvature = np.maximum(second_squared - second**2 - mu11 * (mu11 / fisher), 0) / fisher**2
    # Where the second derivative jumps, as in Huber's density, the third holds a delta function.
    # Bartlett's third identity counts it, but has fewer digits.
    by_identity = -3 * mu11 - first_cubed
    in_identity = [3, 5, 7]  # the rows of third, first_second and first_cubed
    gap = np.abs(third - by_identity) / natural_sizes(sizes)[in_identity].sum(axis=0)
    l3 = np.where(gap < ACCURACY, third, by_identity)
    sure = (_defects(means, sizes, errors) <= ACCURACY).all(axis=0)
    return np.where(sure, [fisher, l3, mu11, curvature], np.nan)


def _defects(means: Array, sizes: Array, errors: Array) -> Array:
    """Return the relative errors of the quadrature, the total and Bartlett's two identities."""
    scale = natural_sizes(sizes) + TINY
    total, first, second, _, first_squared = means[:5]
    quadrature = (errors / scale).max(axis=0)
    return np.abs([quadrature, total - 1, first / scale[1], (first_squared + second) / scale[2]])


def _explain_failure(model: Model, point: float) -> ValueError:
    if not model.statistic:
        nearby = point * (1 + 1e-10 * np.arange(4))
        means, sizes, errors = score_moments(model.log_density, model.sample_space, nearby)
        defects = _defects(means, sizes, errors)
        # Rounding differs from one point to the next, and a fault of the model does not.
        quadrature, total, *identities = defects[:, 0]
        steady = np.ptp(defects[1:], axis=1).max() < defects[1:].max() / 100
        # A defect is the model's own only if it is far larger than the error of computing it.
        if steady and total > max(ACCURACY, UNDERESTIMATE * errors[0, 0]):
            return ValueError(
                f"log_density must be normalised here, but at theta = {point:g} its total over "
                f"the sample space is {means[0, 0]:.7g}. Include its constant terms, and check "
                "the sample space. If both are right, theta is too extreme for double precision."
            )
        if steady and max(identities) > max(ACCURACY, UNDERESTIMATE * quadrature):
            return NoExpansionError(
                f"The model is not regular at theta = {point:g}: the variance of its score is not "
                "its mean curvature. Its support may depend on theta, or its log density may have "
                "a corner."
            )
    return ApproximationError(
        f"The moments of the score at theta = {point:g} are infinite, or are lost in rounding or "
        "overflow. The model may not be regular there. If it is, rescale the parameter, or keep "
        "it from such extreme values."
    )
