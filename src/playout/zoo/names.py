"""The names by which the zoo's problems are asked for."""

from typing import Any

import playout as po

PROBLEMS = {
    "2048": "Game2048",
    "acrobot": "Acrobot",
    "blackjack": "Blackjack",
    "car-rental": "CarRental",
    "cart-pole": "CartPole",
    "cliff-walking": "CliffWalking",
    "connect-four": "ConnectFour",
    "gamble": "Gamble",
    "gambler": "Gambler",
    "gridworld": "Gridworld",
    "jump-gridworld": "JumpGridworld",
    "lost-sales": "LostSales",
    "maximization-bias": "MaximizationBias",
    "mountain-car": "MountainCar",
    "pig": "Pig",
    "random-walk": "RandomWalk",
    "random-walk-19": "RandomWalk19",
    "tic-tac-toe": "TicTacToe",
    "windy-gridworld": "WindyGridworld",
}
"""Each problem's name, and that of its class. Stored work knows a zoo problem by the first."""


def model_class(name: str) -> Any:
    """The class of the problem that `PROBLEMS` lists under `name`."""
    return getattr(po.zoo, PROBLEMS[name])
