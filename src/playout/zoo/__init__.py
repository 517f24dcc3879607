"""Ready problems, written as users would write them: `po.zoo.Blackjack()`, or the name "blackjack"."""

from importlib import import_module
from typing import Any

PROBLEMS = {
    "2048": "game_2048:Game2048",
    "acrobot": "control:Acrobot",
    "blackjack": "blackjack:Blackjack",
    "car-rental": "car_rental:CarRental",
    "cart-pole": "control:CartPole",
    "cliff-walking": "gridworlds:CliffWalking",
    "connect-four": "connect_four:ConnectFour",
    "gamble": "gamble:Gamble",
    "gambler": "gambler:Gambler",
    "gridworld": "gridworlds:Gridworld",
    "jump-gridworld": "gridworlds:JumpGridworld",
    "lost-sales": "lost_sales:LostSales",
    "maximization-bias": "maximization_bias:MaximizationBias",
    "pig": "pig:Pig",
    "mountain-car": "control:MountainCar",
    "random-walk": "random_walk:RandomWalk",
    "random-walk-19": "random_walk:RandomWalk19",
    "tic-tac-toe": "tic_tac_toe:TicTacToe",
    "windy-gridworld": "gridworlds:WindyGridworld",
}
"""Each problem's name, and the module and class that define it. Modules load on first use."""


def model_class(name: str) -> Any:
    """The class of the problem that `PROBLEMS` lists under `name`."""
    module, _, attribute = PROBLEMS[name].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def __getattr__(attribute: str) -> Any:
    for name, place in PROBLEMS.items():
        if place.endswith(f":{attribute}"):
            return model_class(name)
    raise AttributeError(f"module {__name__!r} has no attribute {attribute!r}")


def __dir__() -> list[str]:
    return ["PROBLEMS", "model_class", *(place.partition(":")[2] for place in PROBLEMS.values())]
