"""The errors and warnings that are the user's to fix."""


class PlayoutError(Exception):
    """Something in the problem, policy, options or files needs fixing; the message says what."""


class ModelError(PlayoutError):
    """A fault in the user's model or policy."""


class TooLargeError(PlayoutError):
    """The input is past a stated limit."""


class NotEnumerableError(PlayoutError):
    """An exact method met a problem or policy whose outcomes cannot be listed."""


class NotConvergedError(PlayoutError):
    """An exact method could not prove its answer to within the tolerance."""


class UnboundedError(PlayoutError):
    """The total reward is infinite or undefined."""


class DivergedError(PlayoutError):
    """The q-values grew far beyond any return that the rewards allow."""


class UnknownStateError(PlayoutError, KeyError):
    """A state or action was looked up that the problem or result does not have."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes.


class InterpretedWarning(UserWarning):
    """The user's code runs in the interpreter because it could not be compiled."""
