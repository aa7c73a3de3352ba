"""The errors raised when the thing asked for does not exist."""


class ApproximationError(ValueError):
    """The quantity asked for does not exist, or cannot be computed reliably.

    Examples
    --------
    Catching it catches each of the more specific errors too.

    >>> try:
    ...     ba.logistic([1, 2, 3, 4], [0, 0, 1, 1])
    ... except ba.ApproximationError as error:
    ...     print(type(error).__name__)
    SeparationError
    """


class SeparationError(ApproximationError):
    """A hyperplane separates the successes from the failures, so there is no mode.

    Examples
    --------
    >>> try:
    ...     ba.logistic([1, 2, 3, 4], [0, 0, 1, 1])
    ... except ba.SeparationError:
    ...     print("Every success lies to the right of every failure.")
    Every success lies to the right of every failure.
    """


class NotIdentifiedError(ApproximationError):
    """The data cannot tell some values of the parameter apart.

    Examples
    --------
    >>> try:
    ...     ba.logistic([[1, 2], [2, 4], [3, 6], [4, 8]], [0, 1, 0, 1])
    ... except ba.NotIdentifiedError:
    ...     print("The second column is twice the first.")
    The second column is twice the first.
    """


class BoundaryError(ApproximationError):
    """The maximum lies on the edge of the support, or outside it.

    Examples
    --------
    >>> try:
    ...     ba.expand(ba.Posterior(ba.models.Bernoulli(), ba.priors.Uniform(), [1, 1, 1]))
    ... except ba.BoundaryError:
    ...     print("With no failures, the MLE is 1.")
    With no failures, the MLE is 1.
    """


class ImproperPosteriorError(ApproximationError):
    """The likelihood times the prior has an infinite integral.

    Examples
    --------
    >>> try:
    ...     ba.Posterior(ba.models.Poisson(), ba.Prior(1 / ba.theta, (0, float("inf"))), [0])
    ... except ba.ImproperPosteriorError:
    ...     print("The integral diverges at 0.")
    The integral diverges at 0.
    """


class NoExpansionError(ApproximationError):
    """The series asked for does not exist for this model, prior or sample.

    Examples
    --------
    >>> try:
    ...     ba.risk_coefficients(ba.models.Normal(), ba.priors.Uniform())
    ... except ba.NoExpansionError:
    ...     print("The prior jumps at the ends of its support.")
    The prior jumps at the ends of its support.
    """
