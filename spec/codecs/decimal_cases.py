"""Prints seeded operands, and what Python's decimal makes of them, for decimal_spec.lua."""

import decimal
import random
from decimal import Decimal


def operand(dice: random.Random) -> Decimal:
    digits = dice.randrange(1, 10 ** dice.choice([1, 1, 2, 3, 19, 20, 45]))
    return Decimal(digits * dice.choice([1, -1])).scaleb(dice.choice([0, -1, -2, -3, -18, -30, 4]))


def plain(number: Decimal) -> str:
    return f"{number if number else abs(number):f}"


def main() -> None:
    decimal.getcontext().prec = 500
    dice = random.Random(1)
    for _ in range(3000):
        a, b, places = operand(dice), operand(dice), dice.choice([-2, 0, 1, 2, 25])
        unit = Decimal(1).scaleb(-places)
        floor = (a / b).quantize(Decimal(1), decimal.ROUND_FLOOR)
        results = [a + b, a - b, a * b, (a / b).quantize(unit), a.quantize(unit), floor, a - b * floor]
        results += [b - a, Decimal(repr(float(b))).quantize(Decimal("1e-50"))]
        truths = [a < b, a <= b, a == a.quantize(unit)]
        print(a, b, places, *map(plain, results), *(str(truth).lower() for truth in truths))


main()
