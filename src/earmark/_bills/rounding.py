"""Rounds a bill once, and shares the result out among its totals."""

from collections.abc import Sequence
from decimal import ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

from earmark._values.amounts import PLACES, Units

# Room for an amount's 38 digits times a rate's 28, so nothing is rounded on the way.
EXACT = Context(prec=100, rounding=ROUND_HALF_EVEN, Emin=-999_999, Emax=999_999, traps=[])


def apportioned(amounts: Sequence[Decimal]) -> list[Units]:
    """Each amount rounded up or down, so that together they make the rounded sum."""
    shares: list[Units] = []
    remainders: dict[int, Decimal] = {}
    left_over = Decimal(0)
    for place, amount in enumerate(amounts):
        scaled = amount.scaleb(PLACES, EXACT)
        floor = scaled.to_integral_value(ROUND_FLOOR, EXACT)
        shares.append(int(floor))
        if scaled != floor:
            remainders[place] = EXACT.subtract(scaled, floor)
            left_over = EXACT.add(left_over, remainders[place])
    floors = sum(shares)
    missing = int(EXACT.add(floors, left_over).to_integral_value(context=EXACT)) - floors
    for place in sorted(remainders, key=remainders.__getitem__, reverse=True)[:missing]:
        shares[place] += 1
    return shares
