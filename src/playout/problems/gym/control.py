"""The zoo's twins of Gymnasium's classic control environments. Each gives None if the physics is not the zoo's."""

import math
from typing import Any

from playout import zoo


def cart_pole(env: Any) -> Any:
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
