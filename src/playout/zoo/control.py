"""Three classic control problems, from their equations. A state is the observation that Gymnasium gives."""

import math
from dataclasses import dataclass

import numpy as np

import playout as po


@dataclass
class CartPole(po.Model[np.ndarray, int]):
    """Push a cart left or right to keep a pole upright, for 1 a step (Barto, Sutton and Anderson 1983).

    The state is the cart's position and velocity, and the pole's angle and angular velocity.

    Parameters
    ----------
    gravity : float, default 9.8
        The acceleration of gravity.
    cart_mass : float, default 1.0
        The mass of the cart.
    pole_mass : float, default 0.1
        The mass of the pole.
    half_length : float, default 0.5
        Half the length of the pole.
    force : float, default 10.0
        The strength of a push.
    time_step : float, default 0.02
        The seconds that a step takes.
    max_position : float, default 2.4
        How far the cart may go from the centre.
    max_angle : float, default math.radians(12)
        How far the pole may lean, in radians.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("cart-pole").actions)
    (0, 1)
    """

    gravity: float = 9.8
    cart_mass: float = 1.0
    pole_mass: float = 0.1
    half_length: float = 0.5
    force: float = 10.0
    time_step: float = 0.02
    max_position: float = 2.4
    max_angle: float = math.radians(12)

    actions = range(2)
    time_limit = 500

    def start(self, rng: po.Random) -> np.ndarray:
        state = np.empty(4, np.float32)
        for i in range(4):
            state[i] = rng.uniform(-0.05, 0.05)
        return state

    def step(self, state: np.ndarray, push: int, rng: po.Random) -> tuple[np.ndarray, float, bool]:
        x, speed, angle, spin = read(state, 0), read(state, 1), read(state, 2), read(state, 3)
        sin, cos, mass = math.sin(angle), math.cos(angle), self.cart_mass + self.pole_mass
        lever = self.pole_mass * self.half_length / mass
        thrust = (2 * push - 1) * self.force / mass + lever * spin * spin * sin
        turning = (self.gravity * sin - thrust * cos) / (4 / 3 * self.half_length - lever * cos * cos)
        x, angle = x + self.time_step * speed, angle + self.time_step * spin
        state[0], state[1] = x, speed + self.time_step * (thrust - lever * turning * cos)
        state[2], state[3] = angle, spin + self.time_step * turning
        return state, 1.0, abs(x) > self.max_position or abs(angle) > self.max_angle


@dataclass
class MountainCar(po.Model[np.ndarray, int]):
    """Rock a weak car out of a valley, for -1 a step (Moore 1990; Sutton and Barto, example 10.1).

    The state is its position and velocity. The actions are reverse, coast and forward.

    Parameters
    ----------
    force : float, default 0.001
        The strength of a push.
    gravity : float, default 0.0025
        The acceleration of gravity.
    max_speed : float, default 0.07
        The limit on the car's speed.
    goal : float, default 0.5
        The position to reach.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("mountain-car").actions)
    (0, 1, 2)
    """

    force: float = 0.001
    gravity: float = 0.0025
    max_speed: float = 0.07
    goal: float = 0.5

    actions = range(3)
    time_limit = 200

    def start(self, rng: po.Random) -> np.ndarray:
        state = np.zeros(2, np.float32)
        state[0] = rng.uniform(-0.6, -0.4)
        return state

    def step(self, state: np.ndarray, gear: int, rng: po.Random) -> tuple[np.ndarray, float, bool]:
        x, speed = read(state, 0), read(state, 1)
        speed = clip(speed + (gear - 1) * self.force - self.gravity * math.cos(3 * x), self.max_speed)
        x = min(x + speed, 0.6)
        if x <= -1.2:
            x, speed = -1.2, max(speed, 0.0)
        state[0], state[1] = x, speed
        return state, -1.0, x >= self.goal and speed >= 0


Motion = tuple[float, float, float, float]
"""The acrobot's two angles and their velocities; or how fast those change."""


@dataclass
class Acrobot(po.Model[np.ndarray, int]):
    """Swing a two-link arm's tip above a bar by a torque at its elbow, for -1 a step (Sutton 1996).

    Each link has length, mass and moment of inertia 1. The state is the cosine and sine of the shoulder's angle and
    of the elbow's, then their velocities. The torques are -1, 0 and 1.

    Parameters
    ----------
    gravity : float, default 9.8
        The acceleration of gravity.
    time_step : float, default 0.2
        The seconds that a step takes.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("acrobot").actions)
    (0, 1, 2)
    """

    gravity: float = 9.8
    time_step: float = 0.2

    actions = range(3)
    time_limit = 500

    def start(self, rng: po.Random) -> np.ndarray:
        motion = (
            rng.uniform(-0.1, 0.1),
            rng.uniform(-0.1, 0.1),
            rng.uniform(-0.1, 0.1),
            rng.uniform(-0.1, 0.1),
        )
        return observe(motion, np.empty(6, np.float32))

    def step(self, state: np.ndarray, action: int, rng: po.Random) -> tuple[np.ndarray, float, bool]:
        shoulder = math.atan2(read(state, 1), read(state, 0))
        elbow = math.atan2(read(state, 3), read(state, 2))
        now, torque, dt = (
            (shoulder, elbow, read(state, 4), read(state, 5)),
            action - 1,
            self.time_step,
        )
        k1 = self.rates(now, torque)  # One Runge-Kutta step.
        k2 = self.rates(moved(now, k1, dt / 2), torque)
        k3 = self.rates(moved(now, k2, dt / 2), torque)
        k4 = self.rates(moved(now, k3, dt), torque)
        after = moved(moved(moved(moved(now, k1, dt / 6), k2, dt / 3), k3, dt / 3), k4, dt / 6)
        done = -math.cos(after[0]) - math.cos(after[0] + after[1]) > 1
        return observe(after, state), 0.0 if done else -1.0, done

    def rates(self, motion: Motion, torque: int) -> Motion:
        """The equations of motion, solved for the two accelerations."""
        shoulder, elbow, swing, bend = motion
        sin, cos = math.sin(elbow), math.cos(elbow)
        whole, shared, forearm = 3.5 + cos, 1.25 + cos / 2, 1.25  # The matrix of inertia.
        sag = self.gravity / 2 * math.sin(shoulder + elbow)
        at_shoulder = sin * bend * (bend / 2 + swing) - 1.5 * self.gravity * math.sin(shoulder) - sag
        at_elbow = torque - sin * swing * swing / 2 - sag
        determinant = whole * forearm - shared * shared
        swinging = (forearm * at_shoulder - shared * at_elbow) / determinant
        return swing, bend, swinging, (whole * at_elbow - shared * at_shoulder) / determinant


def read(state: np.ndarray, i: int) -> float:
    """One of the state's numbers, so that the physics is in double precision."""
    return np.float64(state[i])


def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def moved(motion: Motion, rates: Motion, time: float) -> Motion:
    a, b, c, d = motion
    return a + time * rates[0], b + time * rates[1], c + time * rates[2], d + time * rates[3]


def observe(motion: Motion, state: np.ndarray) -> np.ndarray:
    shoulder, elbow, swing, bend = motion
    state[0], state[1], state[2], state[3] = (
        math.cos(shoulder),
        math.sin(shoulder),
        math.cos(elbow),
        math.sin(elbow),
    )
    state[4], state[5] = clip(swing, 4 * math.pi), clip(bend, 9 * math.pi)
    return state
