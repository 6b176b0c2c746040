"""Prints the periods around each transition of some awkward zones, from Python's zoneinfo.

A line is a zone, a unit, and the seconds at which successive periods start. They are found by watching the zone's clock
run, and never by turning a local time into an instant.

From 1970 to 2040 there are two more kinds of line, in place of a unit. "shows" has a time in ms and what the clock
shows then. "reads" has the ms of a local time, which may be skipped or repeated, and that time.
"""

import sys
from bisect import bisect
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

HOUR, DAY = 3600, 86400
YEARS = [(1840, 2045), (2099, 2101), (2436, 2440), (9000, 9001)]
FIRST_DAY: dict[str, Callable[[date], date]] = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(day.weekday()),
    "month": lambda day: day.replace(day=1),
    "year": lambda day: day.replace(month=1, day=1),
}
SPAN = {"day": 2 * DAY, "week": 8 * DAY, "month": 32 * DAY, "year": 367 * DAY}


def changes(read: Callable[[int], object], start: int, end: int, step: int) -> Iterator[int]:
    """The seconds in (start, end] at which `read` changes, if it never changes back within a step."""
    while start < end:
        before, high = read(start), min(start + step, end)
        if read(high) != before:
            while high - start > 1:
                middle = (start + high) // 2
                start, high = (middle, high) if read(middle) == before else (start, middle)
            yield high
        start = high


class Zone:
    def __init__(self, name: str) -> None:
        self.info = ZoneInfo(name)
        self.transitions = list(self.find_transitions())

    def clock(self, second: int) -> datetime:
        return datetime.fromtimestamp(second, self.info)

    def find_transitions(self) -> Iterator[int]:
        for years in YEARS:
            start, end = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in years)
            yield from changes(lambda second: self.clock(second).utcoffset(), start, end, 6 * DAY)

    def hours(self, transition: int) -> list[int]:
        def hour(second: int) -> object:
            clock = self.clock(second)
            return clock.hour, clock.utcoffset()

        return list(changes(hour, transition - 2 * HOUR, transition + 2 * HOUR, HOUR))

    def dates(self, unit: str, transition: int) -> list[int]:
        """A period starts when the clock shows a later one than it ever has."""

        def period(second: int) -> date:
            highest = self.clock(second).date()
            if passed := bisect(self.transitions, second):
                highest = max(highest, self.clock(self.transitions[passed - 1] - 1).date())
            return FIRST_DAY[unit](highest)

        return list(changes(period, transition - SPAN[unit], transition + SPAN[unit], SPAN[unit]))

    def texts(self, transition: int) -> Iterator[tuple[str, int, str]]:
        for second, ms in [(transition - 1, 999), (transition, 0)]:
            clock = self.clock(second).replace(microsecond=ms * 1000)
            yield "shows", second * 1000 + ms, clock.strftime("%F %T.%f|%z|%Z")
            for seconds in (-1, 0, 1, 600):
                local = clock.replace(fold=0) + timedelta(seconds=seconds)
                yield "reads", round(local.timestamp() * 1000), local.strftime("%F %T.%f")


for name in sys.argv[1:]:
    zone = Zone(name)
    for transition in zone.transitions:
        print(name, "hour", *zone.hours(transition))
        for unit in FIRST_DAY:
            print(name, unit, *zone.dates(unit, transition))
        if 1970 <= zone.clock(transition).year <= 2040:
            for text in zone.texts(transition):
                print(name, *text)
