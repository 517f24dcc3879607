"""Models like those of probabilistic verification: long chains of small loops, with many tied interleavings."""

from dataclasses import dataclass

import playout as po


@dataclass
class Retransmission(po.Model):
    """Chunks cross a lossy, slow channel, each with a limited number of tries. The total is the chance of success."""

    chunks: int = 400
    tries: int = 8
    delay: int = 20

    actions = ("deliver", "wait")

    def start(self, rng):
        return 0, 0, 0, 0

    def step(self, state, action, rng):
        chunk, tried, leg, clock = state
        if action == "wait" and clock < self.delay:
            return (chunk, tried, leg, clock + 1), 0.0, False
        if rng.random() < 0.2 + 0.1 * abs(clock / self.delay - 0.5):
            return (chunk, tried + 1, 0, 0), 0.0, tried + 1 == self.tries
        if leg == 0:
            return (chunk, tried, 1, 0), 0.0, False
        return (chunk + 1, 0, 0, 0), float(chunk + 1 == self.chunks), chunk + 1 == self.chunks


@dataclass
class Backoff(po.Model):
    """Two stations share a wire, and back off for longer after each collision. The total is the worst time to send."""

    messages: int = 12
    doublings: int = 4

    actions = ("first", "second")

    def start(self, rng):
        return self.messages, self.messages, 0, 0, 0

    def step(self, state, action, rng):
        left, right, wait, other_wait, collisions = state
        is_ready, other_is_ready = left > 0 and wait == 0, right > 0 and other_wait == 0
        if is_ready and other_is_ready:
            collisions = min(collisions + 1, self.doublings)
            window = 1 << collisions
            return (left, right, rng.integers(window), rng.integers(window), collisions), 1.0, False
        if (is_ready or other_is_ready) and rng.random() < (0.6 if action == "first" else 0.7):
            left, right = left - int(is_ready), right - int(other_is_ready)
            collisions = max(collisions - 1, 0)
        paid = 1.0 if action == "first" else 1.15
        return (left, right, max(wait - 1, 0), max(other_wait - 1, 0), collisions), paid, left + right == 0


@dataclass
class SharedCoin(po.Model):
    """Three processes push a counter by coin flips until it leaves a range. The total is the chance of the top."""

    reach: int = 200

    actions = (0, 1, 2)

    def start(self, rng):
        return 0, 0, 0, 0

    def step(self, state, process, rng):
        counter, a, b, c = state
        coin = a if process == 0 else b if process == 1 else c
        counter += coin
        coin = 0 if coin else 2 * rng.integers(2) - 1
        after = (
            counter,
            coin if process == 0 else a,
            coin if process == 1 else b,
            coin if process == 2 else c,
        )
        return after, float(counter == self.reach), abs(counter) == self.reach


@dataclass
class Rounds(po.Model):
    """Two timers run down in any order, and then the round may fail and start again. The total is the time."""

    ticks: int = 300

    actions = (0, 1)

    def start(self, rng):
        return self.ticks, self.ticks

    def step(self, state, timer, rng):
        a, b = state
        if a + b == 0:
            return (self.ticks, self.ticks), 1.0, rng.random() < 0.5
        return ((a - 1, b) if b == 0 or (a > 0 and timer == 0) else (a, b - 1)), 1.0, False


@dataclass
class TokenRing(po.Model):
    """A scheduler picks a token, which moves either way and merges with any that it meets. The total is the time."""

    size: int = 14

    @property
    def actions(self):
        return range(self.size)

    def start(self, rng):
        return (1 << self.size) - 1

    def allowed(self, tokens, place):
        return (tokens >> place) & 1 == 1

    def step(self, tokens, place, rng):
        landing = (place + 2 * rng.integers(2) - 1) % self.size
        tokens = (tokens ^ (1 << place)) | (1 << landing)
        return tokens, 1.0, tokens & (tokens - 1) == 0


@dataclass
class Courier(po.Model):
    """A courier roams a town for free, and each parcel may break on pick-up. The total is the chance that none does."""

    side: int = 24
    parcels: int = 7

    actions = (0, 1, 2, 3, 4)

    def start(self, rng):
        return 0, 0, 0

    def step(self, state, action, rng):
        x, y, held = state
        if action < 4:
            if rng.random() < 0.8:
                x = min(max(x + int(action == 0) - int(action == 1), 0), self.side - 1)
                y = min(max(y + int(action == 2) - int(action == 3), 0), self.side - 1)
            return (x, y, held), 0.0, False
        if x >= self.parcels or y != 7 * x % self.side or (held >> x) & 1:
            return state, 0.0, False
        if rng.random() < 0.01 * (1 + (held + x) % 5):
            return state, 0.0, True
        held |= 1 << x
        has_all = held == (1 << self.parcels) - 1
        return (x, y, held), float(has_all), has_all


PROTOCOLS = {
    "retransmission": Retransmission(),
    "backoff": Backoff(),
    "shared coin": SharedCoin(),
    "rounds": Rounds(),
    "token ring": TokenRing(),
    "courier": Courier(),
}
