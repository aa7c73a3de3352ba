"""A model's Fisher information, and the higher moments that second-order risks need."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesasym._quadrature.observation import natural_sizes, score_moments
from bayesasym._symbolic.expressions import derivative, evaluate, n, theta, x
from bayesasym._validation import Array, as_finite, require
from bayesasym.errors import ApproximationError, NoExpansionError
from bayesasym.models import Model, Statistic

ACCURACY = 1e-6  # moments that are less sure than this are refused
BLOCK = 256  # this many values of theta at a time keep the arrays in the processor's cache


@dataclass(frozen=True)
class Information:
    r"""The result of `information`: moments of one observation's log density :math:`\ell`.

    Attributes
    ----------
    fisher
        :math:`I = E\,\ell'^2`.
    l3, mu11
        :math:`l_3 = E\,\ell'''` and :math:`\mu_{11} = E\,\ell'\ell''`.
    curvature
        Efron's :math:`\gamma^2 = (\operatorname{Var}\ell'' - \mu_{11}^2/I)/I^2`.
    """

    fisher: Any
    l3: Any
    mu11: Any
    curvature: Any

    @property
    def slope(self) -> Any:
        r"""The derivative of the information, :math:`I' = -(l_3 + \mu_{11})`."""
        return -(self.l3 + self.mu11)

    @property
    def bias(self) -> Any:
        r"""The limit of n times the MLE's bias, :math:`b_0 = (\mu_{11} + l_3/2)/I^2`."""
        return (self.mu11 + self.l3 / 2) / self.fisher**2

    @property
    def psi(self) -> Any:
        r"""The part of the second-order risk that no prior affects, :math:`\gamma^2/I + 2b_0^2`."""
        return self.curvature / self.fisher + 2 * self.bias**2


@np.errstate(all="ignore")
def information(model: Model, t: ArrayLike) -> Information:
    """Return the model's information and higher moments at each value `t` of the parameter.

    They usually have ten digits. Each is checked against Bartlett's identities, to six.

    Raises
    ------
    NoExpansionError
        If the model is not regular.
    ApproximationError
        If a moment is infinite, or is lost in rounding.

    Examples
    --------
    >>> import bayesasym as ba
    >>> found = information(ba.models.Cauchy(), 0)
    >>> print(f"{found.fisher:.6f} {found.curvature:.6f}")
    0.500000 2.500000
    """
    if not isinstance(model, Model):
        raise ValueError(f"model must be a Model, not a {type(model).__name__}.")
    points = as_finite(t, "t")
    lower, upper = model.parameter_space
    require((points > lower) & (points < upper), points, "t", "lie inside the parameter space")
    rows = moments_or_nan(model, points.ravel())
    if (failed := np.isnan(rows[0])).any():
        raise _explain_failure(model, points.ravel()[failed][0])
    return Information(*(row.reshape(points.shape)[()] for row in rows))


def moments_or_nan(model: Model, points: Array) -> Array:
    """Return the fields of `Information` as rows, with NaN at each theta where they fail."""
    if model.statistic:
        return _of_exponential_family(model.statistic, points)
    blocks = [_of_any_model(model, points[i : i + BLOCK]) for i in range(0, points.size, BLOCK)]
    return np.hstack([np.zeros((4, 0)), *blocks])


def _of_exponential_family(statistic: Statistic, points: Array) -> Array:
    """The score is eta'(theta) (x - mean), where eta is the natural parameter."""
    eta_1 = derivative(statistic.log_density.subs(n, 1), 1).diff(x)
    mean_1 = derivative(statistic.mean.subs(n, 1), 1)
    fisher, mu11 = eta_1 * mean_1, derivative(eta_1, 1) * mean_1
    l3 = -2 * mu11 - eta_1 * derivative(mean_1, 1)
    return np.array([*(evaluate(f, theta, points) for f in (fisher, l3, mu11)), 0 * points])


def _of_any_model(model: Model, points: Array) -> Array:
    means, sizes, errors = score_moments(model, points)
    _, first, second, third, first_squared, first_second, second_squared, first_cubed = (
        means / means[0]
    )
    # With central moments, the errors of the quadrature cancel from a curvature that is zero.
    fisher = first_squared - first**2
    mu11 = first_second - first * second
    curvature = np.maximum(second_squared - second**2 - mu11 * (mu11 / fisher), 0) / fisher**2
    # Where the second derivative jumps, as in Huber's density, the third holds a delta function.
    # Bartlett's third identity counts it, but has fewer digits.
    by_identity = -3 * mu11 - first_cubed
    gap = np.abs(third - by_identity) / natural_sizes(sizes)[[3, 5, 7]].sum(axis=0)
    l3 = np.where(gap < ACCURACY, third, by_identity)
    sure = (_defects(means, sizes, errors) <= ACCURACY).all(axis=0)
    return np.where(sure, [fisher, l3, mu11, curvature], np.nan)


def _defects(means: Array, sizes: Array, errors: Array) -> Array:
    """Return the relative errors of the quadrature, the total and Bartlett's two identities."""
    scale = natural_sizes(sizes) + 1e-300
    total, first, second, _, first_squared = means[:5]
    quadrature = (errors / scale).max(axis=0)
    return np.abs([quadrature, total - 1, first / scale[1], (first_squared + second) / scale[2]])


def _explain_failure(model: Model, point: float) -> ValueError:
    if not model.statistic:
        means, sizes, errors = score_moments(model, np.array([point]))
        quadrature, total, *identities = _defects(means, sizes, errors)[:, 0]
        # A defect is the model's own only if it is far larger than the error of computing it.
        if total > max(ACCURACY, 1e3 * errors[0, 0]):
            return ValueError(
                f"log_density must be normalised here, but at theta = {point:g} its total over "
                f"the sample space is {means[0, 0]:.7g}. Include its constant terms, and check "
                "the sample space. If both are right, theta is too extreme for double precision."
            )
        if max(identities) > max(ACCURACY, 1e3 * quadrature):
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
