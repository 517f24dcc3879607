"""The exact table of Gymnasium's Blackjack, which has no `P`."""

import functools
from collections import defaultdict

import numpy as np

from playout.problems.tables.table import Table


@functools.cache
def blackjack_table(natural: bool, sab: bool, deck: tuple[int, ...]) -> Table:
    """Blackjack under these rule options, dealt from `deck` with replacement, by its observations.

    The observation of a natural is also that of a hand drawn to a soft 21, which earns no bonus. So with a
    bonus those ten observations have two rows each, and every policy earns what it does in Gymnasium. Looking
    one up finds the natural.
    """
    from playout.zoo.blackjack import HIT, STICK, Blackjack, Hand, with_card

    chances = {card: deck.count(card) / len(deck) for card in range(1, 11) if card in deck}

    @functools.cache
    def dealer_ends(total: int, ace: int, cards: int) -> dict[tuple[int, bool], float]:
        if total >= 17:
            return {(total, total == 21 and cards == 2): 1.0}
        ends: defaultdict[tuple[int, bool], float] = defaultdict(float)
        for card, chance in chances.items():
            for end, share in dealer_ends(*with_card(total, ace, card), cards + 1).items():
                ends[end] += chance * share
        return ends

    rules, bonus = Blackjack(natural, sab), bool(natural or sab)
    hands = [(total, ace, False) for ace in (0, 1) for total in range(12 if ace else 4, 22)]
    states = [(hand, dealer) for hand in hands + [(21, 1, True)] * bonus for dealer in chances]
    rows = {state: row for row, state in enumerate(states)}
    start, outcomes = np.zeros(len(rows)), []
    for first in chances:
        for second in chances:
            total, ace = with_card(*with_card(0, 0, first), second)
            for dealer, chance in chances.items():
                start[rows[(total, ace, bonus and total == 21), dealer]] += (
                    chances[first] * chances[second] * chance
                )
    for ((total, ace, is_natural), dealer), row in rows.items():
        for end, chance in dealer_ends(*with_card(0, 0, dealer), 1).items():
            outcomes.append((row, STICK, row, chance, rules.payout(total, is_natural, *end), True))
        for card, chance in chances.items():
            after = (*with_card(total, ace, card), False), dealer
            bust = after not in rows
            outcomes.append((row, HIT, rows.get(after, row), chance, -1.0 if bust else 0.0, bust))
    labels = [Hand(total, dealer, ace) for (total, ace, _), dealer in states]
    return Table.from_outcomes(*zip(*outcomes), states=labels, actions=(STICK, HIT), start=start)
