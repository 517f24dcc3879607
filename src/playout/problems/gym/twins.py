"""Tables and compiled models that stand in for Gymnasium environments, where they are the same problem."""

import functools
import inspect
import math
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from playout import zoo
from playout.errors import PlayoutError
from playout.problems.gym.environment import Environment
from playout.problems.gym.wrappers import HARMLESS, is_one_of, wrappers
from playout.problems.tables.table import Table
from playout.runtime.faults import is_library

_TAXI = "gymnasium.envs.toy_text.taxi.TaxiEnv"


class NoTwin(Exception):
    """Nothing is known to be the same problem as an environment; the message says why."""


def twin_of(problem: Environment) -> Any:
    """The `Table` or `Model` with the same observations, actions, rewards and terminations, or `NoTwin`."""
    env = problem.env.unwrapped
    if problem.route == "step":
        raise NoTwin('route="step" was asked for')
    if problem.route == "table":
        return listed_table(env, problem)
    for wrapper in wrappers(problem.env):
        if not is_one_of(wrapper, HARMLESS):
            raise NoTwin(f"the wrapper {type(wrapper).__name__} may change the problem")
    if (known := _known_class(env)) is None:
        hint = '; if its P is the whole truth, say route="table" in po.problem' if hasattr(env, "P") else ""
        raise NoTwin(f"playout does not know its code{hint}")
    if hasattr(env, "action_masks") and problem.masks is not False:
        raise NoTwin("it has action masks of its own")
    return TWINS[known](env, problem)


def mask_is_advice(env: Any) -> bool:
    """Whether the actions that `info["action_mask"]` leaves out are legal all the same."""
    return any(_place(kind) == _TAXI for kind in type(env.unwrapped).__mro__)


def listed_table(env: Any, problem: Environment) -> Table:
    """The table that `env.P` lists as `P[state][action] = [(probability, next_state, reward, done), ...]`."""
    start = getattr(env, "initial_state_distrib", getattr(env, "isd", None))
    try:
        states, actions = (range(s.start, s.start + s.n) for s in (env.observation_space, env.action_space))
        mask = env.action_mask if problem.masks and mask_is_advice(env) else None
        rows = [
            (state - states.start, index, after - states.start, probability, reward, done)
            for state in states
            for index, action in enumerate(actions)
            if mask is None or mask(state)[index]
            for probability, after, reward, done in env.P[state].get(action, ())
        ]
        if start is None or not rows:
            raise AttributeError("initial_state_distrib" if rows else "P is empty")
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise PlayoutError(
            f"Cannot read the table of {problem.name} ({type(error).__name__}: {error}). It needs Discrete "
            "spaces, initial_state_distrib, and P[state][action] = [(probability, next_state, reward, done)]."
        ) from error
    return Table.from_outcomes(
        *zip(*rows),
        states=states,
        actions=actions,
        start=start,
        name=problem.name,
        where=lambda row: f"P[{states[rows[row][0]]}][{actions[rows[row][1]]}]",
    )


def _taxi(env: Any, problem: Environment) -> Table:
    if env.fickle_passenger:
        raise NoTwin("its table leaves out the fickle passenger")
    return listed_table(env, problem)


def _blackjack(env: Any, problem: Environment) -> Table:
    deck = tuple(sys.modules["gymnasium.envs.toy_text.blackjack"].deck)
    if not deck or not set(deck) <= set(range(1, 11)):
        raise NoTwin("its deck has cards other than 1 to 10")
    return blackjack_table(env.natural, env.sab, deck)


def _control(twin: Callable[[Any], Any], env: Any, problem: Environment) -> Any:
    if env.render_mode == "human" or (model := twin(env)) is None:
        raise NoTwin("it is being watched, or its physics differs from the zoo's")
    return model


def _known_class(env: Any) -> str | None:
    """The class in `TWINS` that `env` derives from, provided that it runs only that class's code."""
    known = next((kind for kind in type(env).__mro__ if _place(kind) in TWINS), None)
    if known is None:
        return None
    for name, method in vars(known).items():
        if inspect.isfunction(method) and name not in ("__init__", "render", "close"):
            running = getattr(getattr(env, name), "__func__", None)
            if method.__globals__["__name__"] != known.__module__ or running is not method:
                return None
    if any(map(_is_foreign_function, vars(sys.modules[known.__module__]).values())):
        return None  # The user has replaced a helper, such as Blackjack's draw_card.
    added = (kind for kind in type(env).__mro__ if kind not in known.__mro__)
    computed = any(isinstance(member, property) for kind in added for member in vars(kind).values())
    return None if computed else _place(known)


def _is_foreign_function(value: Any) -> bool:
    if inspect.isfunction(value):
        return not is_library(value.__code__.co_filename)
    return isinstance(value, partial)


def _place(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


@functools.cache
def blackjack_table(natural: bool, sab: bool, deck: tuple[int, ...]) -> Table:
    """Blackjack under these rule options, dealt from `deck` with replacement, by its observations.

    The observation of a natural is also that of a hand drawn to a soft 21, which earns no bonus. So with a
    bonus those ten observations have two rows each, and every policy earns what it does in Gymnasium. Looking
    one up finds the natural.
    """
    from playout.zoo.blackjack import HIT, STICK, Blackjack, Hand, with_card

    card_probabilities = {card: deck.count(card) / len(deck) for card in range(1, 11) if card in deck}

    @functools.cache
    def dealer_ends(total: int, ace: int, cards: int) -> dict[tuple[int, bool], float]:
        if total >= 17:
            return {(total, total == 21 and cards == 2): 1.0}
        ends: defaultdict[tuple[int, bool], float] = defaultdict(float)
        for card, probability in card_probabilities.items():
            for end, later in dealer_ends(*with_card(total, ace, card), cards + 1).items():
                ends[end] += probability * later
        return ends

    rules = Blackjack(natural, sab)
    bonus = bool(natural or sab)
    hands = [(total, ace, False) for ace in (0, 1) for total in range(12 if ace else 4, 22)]
    if bonus:
        hands.append((21, 1, True))
    states = [(hand, dealer) for hand in hands for dealer in card_probabilities]
    rows = {state: row for row, state in enumerate(states)}
    start = np.zeros(len(rows))
    outcomes = []
    for first in card_probabilities:
        for second in card_probabilities:
            total, ace = with_card(*with_card(0, 0, first), second)
            for dealer, probability in card_probabilities.items():
                start[rows[(total, ace, bonus and total == 21), dealer]] += (
                    card_probabilities[first] * card_probabilities[second] * probability
                )
    for ((total, ace, is_natural), dealer), row in rows.items():
        for end, probability in dealer_ends(*with_card(0, 0, dealer), 1).items():
            outcomes.append((row, STICK, row, probability, rules.payout(total, is_natural, *end), True))
        for card, probability in card_probabilities.items():
            after = (*with_card(total, ace, card), False), dealer
            bust = after not in rows
            outcomes.append((row, HIT, rows.get(after, row), probability, -1.0 if bust else 0.0, bust))
    labels = [Hand(total, dealer, ace) for (total, ace, _), dealer in states]
    return Table.from_outcomes(*zip(*outcomes), states=labels, actions=(STICK, HIT), start=start)


def cart_pole(env: Any) -> Any:
    """The zoo's model with the same physics, or None. So too for the next two functions."""
    derived = {"total_mass": env.masscart + env.masspole, "polemass_length": env.masspole * env.length}
    if _has(env, kinematics_integrator="euler", _sutton_barto_reward=False, **derived):
        physics = env.gravity, env.masscart, env.masspole, env.length, env.force_mag, env.tau
        return zoo.CartPole(*map(float, (*physics, env.x_threshold, env.theta_threshold_radians)))


def mountain_car(env: Any) -> Any:
    if _has(env, min_position=-1.2, max_position=0.6, goal_velocity=0):
        return zoo.MountainCar(*map(float, (env.force, env.gravity, env.max_speed, env.goal_position)))


def acrobot(env: Any) -> Any:
    links: dict[str, float] = {"LINK_LENGTH_1": 1, "LINK_MASS_1": 1, "LINK_MASS_2": 1, "LINK_MOI": 1}
    links |= {
        "LINK_COM_POS_1": 0.5,
        "LINK_COM_POS_2": 0.5,
        "MAX_VEL_1": 4 * math.pi,
        "MAX_VEL_2": 9 * math.pi,
    }
    if _has(env, torque_noise_max=0, book_or_nips="book", **links) and list(env.AVAIL_TORQUE) == [-1, 0, 1]:
        return zoo.Acrobot(time_step=float(env.dt))


def _has(env: Any, **attributes: Any) -> bool:
    return all(getattr(env, name, None) == value for name, value in attributes.items())


TWINS: dict[str, Callable[[Any, Environment], Any]] = {
    "gymnasium.envs.classic_control.acrobot.AcrobotEnv": partial(_control, acrobot),
    "gymnasium.envs.classic_control.cartpole.CartPoleEnv": partial(_control, cart_pole),
    "gymnasium.envs.classic_control.mountain_car.MountainCarEnv": partial(_control, mountain_car),
    "gymnasium.envs.toy_text.blackjack.BlackjackEnv": _blackjack,
    "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv": listed_table,
    "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv": listed_table,
    _TAXI: _taxi,
}
"""For each known class, a function of the unwrapped environment that gives its twin or raises `NoTwin`.

It must read the environment's attributes as they are now, since users change them after making it.
"""
