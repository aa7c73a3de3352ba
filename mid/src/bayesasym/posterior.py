"""The exact posterior of one parameter."""

from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from bayesasym._quadrature.distribution import Distribution
from bayesasym._quadrature.domain import Domain
from bayesasym._quadrature.log_density import LogDensity
from bayesasym._quadrature.maximum import maximum
from bayesasym._quadrature.search import first_cells
from bayesasym._symbolic.signs import check_assumption
from bayesasym._validation import Bounds, as_counts, as_vector, check_same_index, require
from bayesasym.models import Model
from bayesasym.priors import Prior

MOST_OBSERVATIONS = 1e15


class Posterior(Distribution):
    r"""The posterior :math:`\pi(\theta) \prod_i p(x_i \mid \theta)`, normalised by quadrature.

    Its methods are those of a frozen SciPy distribution. Their error is about
    :math:`10^{-13}`, plus :math:`10^{-16}` times the size of the log likelihood. If that would
    pass about 1e-3, as it does beyond 1e12 coin tosses, the posterior is refused.

    No peak is missed for being narrow or far away. The formula itself gives bounds on the log
    density over whole intervals. An interval is left out only if its mass is below 1e-17, and
    is integrated only once its curvature is known to be of one sign, or to vary little. That
    guarantee has four limits:

    - A bump that is both very low and very narrow, with under 1e-5 of the mass, may be missed.
    - Bounds exist for arithmetic, ``exp``, ``log``, ``sin``, ``cos``, ``atan``, the hyperbolic
      functions, ``erf``, ``gamma`` and every kind of switch. Other functions are only sampled.
    - Where huge terms cancel, bounds may stay loose on thousands of intervals. Values that
      lie on a smooth curve there are then believed.
    - Beyond 1e147, or within 1e-147 or a thousand floats of an end, the density is taken to fall
      steadily.

    Parameters
    ----------
    model : Model
    prior : Prior
        It may be improper, so long as the posterior is proper.
    data : array_like
        The observations. With none, the posterior is the prior.
    counts : array_like, optional
        ``counts[i]`` is the number of copies of ``data[i]``. The total may be up to 1e15.

    Raises
    ------
    ImproperPosteriorError
        If the likelihood times the prior has an infinite integral.

    Examples
    --------
    >>> import bayesasym as ba
    >>> post = ba.Posterior(ba.models.Bernoulli(), ba.priors.Beta(2, 3), [1, 0], [6, 14])
    >>> print(f"{post.mean():.4f} {post.mle:.4f} {post.sf(0.5):.4f}")
    0.3200 0.3000 0.0320
    """

    def __init__(self, model: Model, prior: Prior, data: Any, counts: Any = None) -> None:
        support = common_support(model, prior)
        check_same_index(data=data, counts=counts)
        values = as_vector(data, "data", allow_empty=True)
        copies = np.ones(values.size)
        if counts is not None:
            copies = as_counts(counts, "counts", allow_empty=True)
        if copies.size != values.size:
            raise ValueError(f"counts has {copies.size} entries, but data has {values.size}.")
        if copies.sum() > MOST_OBSERVATIONS:
            raise ValueError(f"counts must total at most 1e15, not {copies.sum():g}.")
        require(model.allows(values), values, "data", f"lie in {model.sample_space}", source=data)
        lower, upper = model.assumed_x
        rule = "have the sign that the model's symbol x was declared with"
        require((values >= lower) & (values <= upper), values, "data", rule, source=data)

        self.model, self.prior, self.n = model, prior, int(copies.sum())
        self.data, position = np.unique(values[copies > 0], return_inverse=True)
        self.counts = np.bincount(position, copies[copies > 0]).astype(float)
        log_density = LogDensity(
            prior.log_density, support, model.log_density, self.data, self.counts
        )
        super().__init__(log_density)

    @cached_property
    def mode(self) -> float:
        """The value of theta where the posterior density is highest; it may be an end.

        Reading it raises `NotIdentifiedError` if two peaks tie or the top is flat.
        """
        return maximum(self.domain, self.quadrature.coverage.cells, "mode", self.support())

    @cached_property
    @np.errstate(all="ignore")
    def mle(self) -> float:
        """The maximum likelihood estimate, over the model's whole parameter space.

        Of equally high peaks it is the one in the prior's support. If that leaves several, or a
        flat top, reading it raises `NotIdentifiedError`.
        """
        space = self.model.parameter_space
        likelihood = LogDensity(sp.S.Zero, space, self.model.log_density, self.data, self.counts)
        domain = Domain(likelihood)
        cells = first_cells(domain, domain.pieces(self.quadrature.near_centre()))
        return maximum(domain, cells, "maximum likelihood estimate", self.support())

    def __repr__(self) -> str:
        return f"Posterior(n={self.n}, support=({self._support[0]:g}, {self._support[1]:g}))"


def common_support(model: Model, prior: Prior) -> Bounds:
    """Return the part of the prior's support that lies in the model's parameter space."""
    for name, value, kind in (("model", model, Model), ("prior", prior, Prior)):
        if not isinstance(value, kind):
            raise ValueError(f"{name} must be a {kind.__name__}, not a {type(value).__name__}.")
    lower = max(model.parameter_space[0], prior.support[0])
    upper = min(model.parameter_space[1], prior.support[1])
    if not lower < upper:
        raise ValueError(
            f"prior has support {prior.support}, which does not meet the model's "
            f"parameter space {model.parameter_space}."
        )
    for formula in (model, prior):
        check_assumption(formula.excluded, (lower, upper))
    return lower, upper
