"""The bookkeeping of one episode, which every loop that plays a problem shares."""

from playout.errors import ModelError
from playout.runtime.hints import seldom_called
from playout.runtime.jit import compiler, inlined
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct

NEVER = 1 << 62
"""A step that no episode reaches."""

_SMALLEST_WEIGHT = 1e-280


class Episode(Struct):
    """An episode's step, return and end. A kernel can leave it and take it up again.

    An episode is *terminated* when the model ends it or it reaches the horizon: nothing follows its last state. It is
    *truncated* when it stops for any other reason: at the `limit`, at an environment's own time limit, or because
    the discounted rest is negligible. The last state then still has a value.

    Parameters
    ----------
    discount, horizon
        Those of the objective.
    limit
        The step at which to truncate. A loop may change this field at any time.
    tolerance
        If it is above 0, a discounted episode is truncated once its largest reward, were it paid now, would be no more
        than this fraction of its largest discounted reward. So rewards that outgrow the discount keep it going.
    first_check, check_every
        The step at which that is first tested, and the number of steps between tests.
    largest_reward
        Rewards that are still growing at this size are refused.

    Attributes
    ----------
    step
        The number of the next step, as a horizon or a policy counts it.
    total
        The discounted return so far.
    weight
        The discount that the next reward gets.
    under_way, terminated, faded
        Whether it has begun and goes on; whether it was terminated; whether its rest was found negligible.
    peak_reward, peak_discounted
        The largest reward and the largest discounted reward, in size. They are kept only given a `tolerance`.
    """

    step: int
    total: float
    weight: float
    peak_reward: float
    peak_discounted: float

    def __init__(
        self,
        discount: float,
        horizon: int | None = None,
        limit: int | None = None,
        *,
        tolerance: float = 0.0,
        first_check: int = 1,
        check_every: int = 1,
        largest_reward: float = 1e280,
    ) -> None:
        super().__init__(
            discount=float(discount),
            horizon=horizon or NEVER,
            limit=limit or NEVER,
            may_fade=bool(tolerance > 0 and discount < 1),
            tolerance=tolerance,
            first_check=first_check,
            check_every=check_every,
            largest_reward=largest_reward,
            next_check=first_check,
            step=0,
            total=0.0,
            weight=1.0,
            under_way=False,
            terminated=False,
            faded=False,
            peak_reward=0.0,
            peak_discounted=0.0,
        )

    @inlined
    def start(self, sim: Simulator) -> None:
        """Put the simulator in a first state, and begin there."""
        sim.start()
        self.begin_at(0)

    @inlined
    def begin_at(self, step: int) -> None:
        """Begin at this step, in the state that the simulator is in."""
        self.step = step
        self.total = 0.0
        self.weight = 1.0
        self.under_way = True
        self.terminated = False
        self.faded = False
        self.peak_reward = 0.0
        self.peak_discounted = 0.0
        self.next_check = step + self.first_check

    @inlined
    def take(self, sim: Simulator, action: int) -> float:
        """Take an action, and return its reward. That of the horizon's last step includes the terminal value."""
        return self.take_signed(sim, action, 1.0)

    @inlined
    def take_signed(self, sim: Simulator, action: int, sign: float) -> float:
        """`take`, with the reward multiplied by `sign`, which is -1 for an opponent's move."""
        sim.step_number = self.step
        if sim.has_terminal_value and self.step + 1 == self.horizon:
            reward, done = sim.last_step(action, self.discount)
        else:
            reward, done = sim.step(action)
        return self.record(sign * reward, done, sim.truncated)

    @inlined
    def record(self, reward: float, done: bool, truncated: bool) -> float:
        """Count a step that had this outcome, and return its reward."""
        step = self.step + 1
        terminated = done | (step == self.horizon)
        discounted = self.weight * reward
        self.step = step
        self.total += discounted
        self.weight *= self.discount
        self.terminated = terminated
        self.under_way = not (terminated | truncated | (step >= self.limit))
        if self.may_fade:
            self.peak_reward = max(self.peak_reward, abs(reward))
            self.peak_discounted = max(self.peak_discounted, abs(discounted))
            if step >= self.next_check and self.under_way:
                self.truncate_if_negligible()
        return reward

    @inlined
    def truncated(self) -> bool:
        return not (self.under_way or self.terminated)

    @compiler(_nrt=False)
    def truncate_if_negligible(self) -> None:
        seldom_called()
        self.next_check = self.step + self.check_every
        if self.weight * self.peak_reward <= self.tolerance * self.peak_discounted:
            self.under_way = False
            self.faded = True
        elif self.weight < _SMALLEST_WEIGHT or self.peak_reward > self.largest_reward:
            raise ModelError(
                "The rewards grow as fast as the discount shrinks them, or nearly, so the total may be infinite. "
                "Discount more, or give the problem a horizon."
            )
