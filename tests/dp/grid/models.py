"""Continuous models whose optimum has a closed form, which each gives as `optimum()`."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

import playout as po


@dataclass
class Option(po.Model):
    """A put with 50 dates of exercise after today's (Longstaff and Schwartz, 2001, table 1, give 4.478)."""

    actions = ("hold", "exercise")
    horizon = 51
    discount = math.exp(-0.06 / 50)

    def start(self, rng):
        return 36.0

    def step(self, price, action, rng):
        if action == "exercise":
            return price, max(40 - price, 0.0), True
        return price * rng.lognormal(0.04 / 50, 0.2 / math.sqrt(50)), 0.0, False

    def optimum(self):
        return 4.4778


@dataclass
class JobSearch(po.Model):
    benefit: float = 0.3
    discount: float = 0.95
    actions = ("wait", "accept")

    def start(self, rng):
        return rng.random()

    def step(self, wage, action, rng):
        if action == "accept":
            return wage, wage / (1 - self.discount), True
        return rng.random(), self.benefit, False

    def reservation_wage(self):
        d = self.discount
        return optimize.brentq(lambda w: (1 - d) * self.benefit + d * (1 + w * w) / 2 - w, 0, 1)

    def optimum(self):
        return (1 + self.reservation_wage() ** 2) / 2 / (1 - self.discount)


@dataclass
class HouseSale(po.Model):
    """Uniform offers, the last of which must be taken."""

    horizon: int = 6
    actions = ("wait", "sell")

    def start(self, rng):
        return rng.uniform()

    def allowed(self, offer, action, step):
        return action == "sell" or step < self.horizon - 1

    def step(self, offer, action, rng):
        if action == "sell":
            return offer, offer, True
        return rng.uniform(), 0.0, False

    def optimum(self):
        value = 0.0
        for _ in range(self.horizon):
            value = (1 + value**2) / 2
        return value


@dataclass
class Regulator(po.Model):
    """Linear dynamics and quadratic costs. The actions are gains, among which is Riccati's."""

    discount: float = 0.9
    average: bool = False
    horizon: int | None = None
    noise: float = 0.5
    minimize = True

    def __post_init__(self):
        d = self.discount
        self.riccati = optimize.brentq(lambda p: 1 + d * p / (1 + d * p) - p, 1, 2)
        self.actions = [self.riccati - 1 + change for change in (-0.4, -0.2, 0.0, 0.2, 0.4)]

    def start(self, rng):
        return 1.1

    def step(self, x, gain, rng):
        return x - gain * x + rng.normal(0, self.noise), x * x + (gain * x) ** 2, False

    def optimum(self):
        per_step = self.riccati * self.noise**2
        if self.average:
            return per_step
        return self.riccati * 1.1**2 + per_step * sum(
            self.discount ** np.arange(1, (self.horizon or 999) + 1)
        )


@dataclass
class FinishingRegulator(Regulator):
    horizon: int | None = 5

    def terminal_value(self, x):
        return self.riccati * x * x


class Economy(NamedTuple):
    capital: float
    productivity: float


@dataclass
class Growth(po.Model):
    """Brock and Mirman's model, with persistent productivity. It is best to save 0.4 of output times the discount."""

    discount = 0.9
    noise: float = 0.1
    actions = tuple(share / 100 for share in range(12, 64, 4))

    def start(self, rng):
        return Economy(0.1, 0.0)

    def step(self, state, saved, rng):
        output = math.exp(state.productivity) * state.capital**0.4
        productivity = 0.5 * state.productivity + self.noise * rng.standard_normal()
        return Economy(saved * output, productivity), math.log((1 - saved) * output), False

    def optimum(self):
        return (math.log(0.64) + 0.36 / 0.64 * math.log(0.36)) / 0.1 + 0.4 / 0.64 * math.log(0.1)


@dataclass
class Newsvendor(po.Model):
    """One discrete state, and a gamma demand."""

    shape: float = 4.0
    actions = range(5, 40)

    def start(self, rng):
        return 0

    def step(self, state, order, rng):
        return state, 5 * min(order, rng.gamma(self.shape, 4.0)) - 2 * order, True

    def optimum(self):
        orders = np.array(self.actions)
        sold = orders * stats.gamma.sf(orders / 4, self.shape)
        sold += 4 * self.shape * stats.gamma.cdf(orders / 4, self.shape + 1)
        return (5 * sold - 2 * orders).max()


@dataclass
class Replacement(po.Model):
    """A machine costs 4 for each unit of wear, which grows by exponential steps. A new one costs 30."""

    discount = 0.6
    minimize = True
    actions = ("keep", "replace")

    def start(self, rng):
        return 0.0

    def step(self, wear, action, rng):
        if action == "replace":
            return rng.exponential(2.0), 30.0, False
        return wear + rng.exponential(2.0), 4 * wear, False

    def optimum(self):
        limit = optimize.brentq(lambda x: 10 * x - 30 * (1 - math.exp(-0.2 * x)) - 30, 0, 20)
        return 10 * limit - 30


class Account(NamedTuple):
    wealth: float
    is_boom: bool
    year: int


@dataclass
class Portfolio(po.Model):
    """Logarithmic utility of final wealth, with discrete draws and fields beside a continuous field."""

    actions = (0.0, 0.5, 1.0)
    horizon = 4

    def start(self, rng):
        return Account(1.0, True, 0)

    def step(self, state, share, rng):
        gain = 0.3 if rng.random() < (0.6 if state.is_boom else 0.4) else -0.25
        return Account(state.wealth * (1 + share * gain), rng.bernoulli(0.5), state.year + 1), 0.0, False

    def terminal_value(self, state):
        return math.log(state.wealth)

    def optimum(self):
        boom = max(
            0.6 * math.log(1 + 0.3 * share) + 0.4 * math.log(1 - 0.25 * share) for share in self.actions
        )
        return 2.5 * boom


@dataclass
class Drift(po.Model):
    """Two stable coordinates in an array of float32, with two draws in a step."""

    discount = 0.8
    actions = (0.5, 0.9)

    def start(self, rng):
        return np.array([0.3, -0.2], np.float32)

    def step(self, x, kept, rng):
        after = (kept * x + rng.uniform(-0.3, 0.3, 2)).astype(np.float32)
        return after, -float(x[0] ** 2 + x[1] ** 2), False

    def optimum(self):
        return -(0.13 + 4 * 0.06) / (1 - 0.8 * 0.25)


@dataclass
class Reservoir(po.Model):
    """No more may be released than is held, and all that is left is lost. Rain has a beta distribution."""

    horizon = 2
    actions = tuple(np.arange(41) / 20)

    def start(self, rng):
        return 0.97

    def allowed(self, level, release):
        return release <= level

    def step(self, level, release, rng):
        return level - release + rng.beta(2, 3), math.sqrt(release), False

    def optimum(self):
        releases = np.array(self.actions)

        def total(first):
            at_least = stats.beta.sf(releases[1:] - 0.97 + first, 2, 3)
            return math.sqrt(first) + at_least @ np.diff(np.sqrt(releases))

        return max(map(total, releases[releases <= 0.97]))


def cases(count):
    """Each model with a grid of about `count` points to a field."""
    line = np.linspace(-3, 3, count)
    economy = {"capital": np.geomspace(0.02, 0.8, count), "productivity": np.linspace(-0.6, 0.6, count)}
    return {
        "option": (Option(), {"points": np.linspace(20, 60, 4 * count)}),
        "job search": (JobSearch(), {"points": np.linspace(0, 1, count)}),
        "house sale": (HouseSale(), {"points": np.linspace(0, 1, count)}),
        "discounted": (Regulator(), {"points": line}),
        "average": (Regulator(1.0, average=True), {"points": line}),
        "terminal value": (FinishingRegulator(), {"points": line}),
        "growth": (Growth(), {"points": economy}),
        "newsvendor": (Newsvendor(), {"nodes": count}),
        "replacement": (Replacement(), {"points": np.linspace(0, 12, count)}),
        "portfolio": (Portfolio(), {"points": {"wealth": np.geomspace(0.3, 3, count)}}),
        "drift": (Drift(), {"points": {"state_0": line / 3, "state_1": line / 3}}),
        "reservoir": (Reservoir(), {"points": np.linspace(0, 2, count)}),
    }
