"""The errors raised when the thing asked for does not exist."""


class ApproximationError(ValueError):
    """The quantity asked for does not exist, or cannot be computed reliably."""


class SeparationError(ApproximationError):
    """A hyperplane separates the successes from the failures, so there is no mode."""


class NotIdentifiedError(ApproximationError):
    """The data cannot tell some values of the parameter apart."""


class BoundaryError(ApproximationError):
    """The maximum lies on the edge of the support, or outside it."""


class ImproperPosteriorError(ApproximationError):
    """The likelihood times the prior has an infinite integral."""


class NoExpansionError(ApproximationError):
    """The series asked for does not exist for this model, prior or sample."""
