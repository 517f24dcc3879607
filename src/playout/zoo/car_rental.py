"""Sutton and Barto's Example 4.2."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import playout as po
from playout.zoo import poisson


class Cars(NamedTuple):
    first: int
    second: int


@dataclass
class CarRental(po.Model[Cars, int]):
    """Move cars overnight between two rental sites with Poisson requests and returns (Example 4.2).

    An action is the number of cars moved from the first site to the second, or back if negative. The reward
    is the day's expected takings less the cost of moving.

    Parameters
    ----------
    capacity : int, default 20
        The most cars that a site can hold.
    max_move : int, default 5
        The most cars that can be moved in a night.
    price : float, default 10.0
        What each rental earns.
    move_cost : float, default 2.0
        The cost of moving one car.
    requests : tuple[float, float], default (3.0, 4.0)
        The Poisson mean of each site's daily requests.
    returns : tuple[float, float], default (3.0, 2.0)
        The Poisson mean of each site's daily returns.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("car-rental").actions)
    (-5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5)
    """

    capacity: int = 20
    max_move: int = 5
    price: float = 10.0
    move_cost: float = 2.0
    requests: tuple[float, float] = (3.0, 4.0)
    returns: tuple[float, float] = (3.0, 2.0)

    discount = 0.9

    def __post_init__(self) -> None:
        # Four Poisson draws would give each step 275,000 outcomes to list; one draw a site gives 441.
        size = self.capacity + 1
        self.actions = range(-self.max_move, self.max_move + 1)
        self.rentals = np.zeros((2, size))  # Expected, by site and cars there in the morning.
        self.evening = np.zeros((2, size, size))  # The chance of each number of cars in the evening.
        for site in range(2):
            refills = [poisson.capped(self.returns[site], self.capacity - left) for left in range(size)]
            for cars in range(size):
                for rented, chance in enumerate(poisson.capped(self.requests[site], cars)):
                    self.rentals[site, cars] += chance * rented
                    self.evening[site, cars, cars - rented :] += chance * refills[cars - rented]

    def start(self, rng: po.Random) -> Cars:
        return Cars(self.capacity // 2, self.capacity // 2)

    def allowed(self, cars: Cars, move: int) -> bool:
        return -cars.second <= move <= cars.first

    def step(self, cars: Cars, move: int, rng: po.Random) -> tuple[Cars, float, bool]:
        first = min(cars.first - move, self.capacity)
        second = min(cars.second + move, self.capacity)
        reward = self.price * (self.rentals[0, first] + self.rentals[1, second]) - self.move_cost * abs(move)
        first = rng.choice(self.capacity + 1, p=self.evening[0, first])
        second = rng.choice(self.capacity + 1, p=self.evening[1, second])
        return Cars(first, second), reward, False
