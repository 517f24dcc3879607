"""The errors and warnings that are the user's to fix."""


class PlayoutError(Exception):
    """Something in the problem, policy, options or files needs fixing; the message says what.

    Every other error of playout's derives from this one.

    Examples
    --------
    >>> import playout as po
    >>> try:
    ...     po.problem("gambler", discount=0.9, average=True)
    ... except po.PlayoutError as error:
    ...     print(error)
    average=True cannot be combined with a discount or a horizon: choose one.
    """


class ModelError(PlayoutError):
    """A fault in the user's model or policy. Where it can, the message names the file and the line.

    Examples
    --------
    >>> import playout as po
    >>> class Empty(po.Model):
    ...     actions = range(2)
    >>> try:
    ...     po.solve(Empty)
    ... except po.ModelError as error:
    ...     print(type(error).__name__)
    ModelError
    """


class TooLargeError(PlayoutError):
    """The input is past a stated limit, or the work needs more than the free memory.

    Examples
    --------
    >>> import playout as po
    >>> try:
    ...     po.solve("gambler", max_states=10)
    ... except po.TooLargeError:
    ...     print("Use a method that samples.")
    Use a method that samples.
    """


class TooManyStatesError(TooLargeError):
    """More states are reachable than `max_states` allows."""


class NotEnumerableError(PlayoutError):
    """An exact method met a problem or policy whose outcomes cannot be listed, such as a normal draw.

    Examples
    --------
    >>> import playout as po
    >>> try:
    ...     po.solve("maximization-bias")
    ... except po.NotEnumerableError:
    ...     print("Use a method that samples.")
    Use a method that samples.
    """


class NotConvergedError(PlayoutError):
    """An exact method could not prove its answer to within the tolerance.

    Examples
    --------
    >>> import playout as po
    >>> issubclass(po.NotConvergedError, po.PlayoutError)
    True
    """


class UnboundedError(PlayoutError):
    """The total reward is infinite or undefined. A discount, a horizon or `average=True` gives it a value.

    Examples
    --------
    >>> import playout as po
    >>> reward_forever = po.Table([[[1.0]]], [[1.0]])
    >>> try:
    ...     po.solve(reward_forever)
    ... except po.UnboundedError as error:
    ...     print(type(error).__name__)
    UnboundedError
    """


class DivergedError(PlayoutError):
    """A network's values grew far beyond any return that the rewards allow. The message gives the likely cause.

    Examples
    --------
    >>> import playout as po
    >>> issubclass(po.DivergedError, po.PlayoutError)
    True
    """


class UnknownStateError(PlayoutError, KeyError):
    """A state or action was looked up that the problem or result does not have. It is also a `KeyError`.

    Examples
    --------
    >>> import playout as po
    >>> try:
    ...     po.solve("gamble").values[7]
    ... except po.UnknownStateError as error:
    ...     print(type(error).__name__)
    UnknownStateError
    """

    __str__ = Exception.__str__  # KeyError would put the message in quotes.


class InterpretedWarning(UserWarning):
    """The user's code runs in the interpreter because it could not be compiled. The message says why.

    Examples
    --------
    >>> import playout as po
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", po.InterpretedWarning)  # Insist on compiled speed.
    ...     solution = po.solve("gamble")
    """
