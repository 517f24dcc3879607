"""Sutton and Barto's Example 5.1, with the observations and rule options of Gymnasium's Blackjack-v1."""

from dataclasses import dataclass
from typing import NamedTuple

import playout as po

STICK, HIT = 0, 1
DECK = po.Distribution(range(1, 11), [1 / 13] * 9 + [4 / 13])  # An ace is 1; cards are put back.


class Hand(NamedTuple):
    total: int
    dealer: int  # The card that the dealer shows.
    usable_ace: int  # 1 if the total counts an ace as 11.


def with_card(total: int, usable_ace: int, card: int) -> tuple[int, int]:
    """A hand's total and usable ace after one more card."""
    low = total - 10 * usable_ace + card
    usable = 1 if (usable_ace == 1 or card == 1) and low <= 11 else 0
    return low + 10 * usable, usable


@dataclass
class Blackjack(po.Model[Hand, int]):
    """Stick (0) or hit (1) against a dealer who draws to 17 from an endless deck (Example 5.1).

    A natural is 21 in two cards. With `sab`, the book's rule, it beats any other 21. Otherwise, with
    `natural`, a win with it pays 1.5. Under either rule, 21 with a usable ace means a natural: a hand that
    draws to 21 has none.

    Parameters
    ----------
    natural : bool, default False
        Whether a win with a natural pays 1.5. `sab` overrides it.
    sab : bool, default True
        Whether to follow Sutton and Barto's rule for naturals.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("blackjack").actions)
    (0, 1)
    """

    natural: bool = False
    sab: bool = True

    actions = (STICK, HIT)

    def start(self, rng: po.Random) -> Hand:
        total, ace = with_card(0, 0, rng.draw(DECK))
        total, ace = with_card(total, ace, rng.draw(DECK))
        return Hand(total, rng.draw(DECK), ace)

    def step(self, hand: Hand, action: int, rng: po.Random) -> tuple[Hand, float, bool]:
        if action == HIT:
            total, ace = with_card(hand.total, hand.usable_ace, rng.draw(DECK))
            if total == 21 and (self.sab or self.natural):
                ace = 0
            return Hand(total, hand.dealer, ace), -1.0 if total > 21 else 0.0, total > 21
        dealer, ace = with_card(0, 0, hand.dealer)
        cards = 1
        while dealer < 17:
            dealer, ace = with_card(dealer, ace, rng.draw(DECK))
            cards += 1
        natural = hand.total == 21 and hand.usable_ace == 1
        return hand, self.payout(hand.total, natural, dealer, dealer == 21 and cards == 2), True

    def payout(self, total: int, natural: bool, dealer: int, dealer_natural: bool) -> float:
        """What a player who stuck wins, given both final totals and whether each is a natural."""
        if natural and self.sab:
            return 0.0 if dealer_natural else 1.0
        if dealer > 21 or total > dealer:
            return 1.5 if natural and self.natural else 1.0
        return 0.0 if total == dealer else -1.0
