"""Input for the graphs of neap/operators/graphs.lua, and the results that it must give.

A record is a line: its key, a tab, and its JSON value. Results are worked out here, from each operator's definition.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

FIRST_MS = 1_700_000_040_000
HOUR_MS = 3_600_000
HOT = "hot"  # Kafka's partitioner puts it in the first of two partitions.
TOP_KEYS = 10

Lines = Callable[[], Iterable[str]]


@dataclass(frozen=True)
class Batch:
    """Input, and the results that it adds. Each is made only when it is needed."""

    left: Lines = tuple
    right: Lines = tuple
    results: Lines = tuple


@dataclass(frozen=True)
class Scenario:
    graph: str
    entries: int
    batches: list[Batch]
    size: int = 1  # The graph's bound, length, delay or n.
    only_final: bool = False  # Timing decides the values on the way, so only their number and each key's last count.


def event(key: str, number: int, after_ms: int) -> str:
    return f'{key}\t{{"id":{number},"time":{FIRST_MS + after_ms}}}'


def child(key: str, number: int, parent: str) -> str:
    return f'{key}\t{{"id":{number},"time":{FIRST_MS + number},"parent":"{parent}"}}'


def scattered(number: int) -> str:
    """Keys in no order, as a store finds them hardest."""
    return f"key-{number * 2654435761 % 2**32:08x}"


def shuffled(count: int) -> Iterator[tuple[int, int]]:
    """Each number below `count` once, with its place in another order."""
    return ((place, place * 15_485_863 % count) for place in range(count))


def join_keys(entries: int) -> Scenario:
    """A left message each ms, with a key of its own. Its partner comes at the very end of the bound."""
    numbers = range(3 * entries)
    batch = Batch(
        lambda: (event(scattered(i), i, i) for i in numbers),
        lambda: (event(scattered(i), i, i + entries) for i in numbers),
        lambda: (f"{scattered(i)}\t[{i},{i}]" for i in numbers),
    )
    return Scenario("join", entries, [batch], size=entries)


def join_partners(entries: int, results: int) -> Scenario:
    """One key. Each right message meets the last `entries` left ones."""
    rights = range(entries - 1, entries - 1 + results // entries)
    batch = Batch(
        lambda: (event(HOT, i, i) for i in range(rights.stop)),
        lambda: (event(HOT, i, i) for i in rights),
        lambda: (f"{HOT}\t[{i - back},{i}]" for i in rights for back in range(entries)),
    )
    return Scenario("join", entries, [batch], size=entries - 1)


def count(rows: int) -> Scenario:
    """Each row is made, and later changed."""

    def messages() -> Iterator[str]:
        yield from (event(scattered(i), i, i) for i in range(rows))
        yield from (event(scattered(i), i, rows + place) for place, i in shuffled(rows))

    batch = Batch(messages, results=lambda: (f"{scattered(i)}\t{total}" for total in (1, 2) for i in range(rows)))
    return Scenario("count", rows, [batch])


def table_join(rows: int) -> Scenario:
    """The whole left table comes first, so each right row looks up a partner among all of them."""
    batch = Batch(
        lambda: (event(scattered(i), i, i) for i in range(rows)),
        lambda: (event(scattered(i), place, rows + place) for place, i in shuffled(rows)),
        lambda: (f"{scattered(i)}\t[{i},{place}]" for place, i in shuffled(rows)),
    )
    return Scenario("table_join", rows, [batch])


def foreign_key_join(rows: int) -> Scenario:
    """Ten left rows refer to each right one."""
    parents = rows // 10
    batch = Batch(
        lambda: (child(scattered(i), i, scattered(i % parents)) for i in range(rows)),
        lambda: (event(scattered(i), i, i - parents) for i in range(parents)),
        lambda: (f"{scattered(i)}\t[{i},{i % parents}]" for i in range(rows)),
    )
    return Scenario("foreign_key_join", rows, [batch])


def group_by(rows: int) -> Scenario:
    """Sums ids in groups of ten rows. Then one row of each group gets a new id."""
    groups = rows // 10

    def results() -> Iterator[str]:
        sums = [0] * groups
        for i in range(rows + groups):
            sums[i % groups] += i if i < rows else rows
            yield f"{scattered(i % groups)}\t{sums[i % groups]}"

    batch = Batch(
        lambda: (child(scattered(i % rows), i, scattered(i % groups)) for i in range(rows + groups)), results=results
    )
    return Scenario("group_by", rows, [batch], only_final=True)


def rising(keys: list[str], offers: range, n: int) -> Batch:
    """Each score is the best so far, so each message changes its key's list."""
    return Batch(
        lambda: (event(key, i, i) for i in offers for key in keys),
        results=lambda: (f"{key}\t[{min(i + 1, n)},{i},{max(i + 1 - n, 0)}]" for i in offers for key in keys),
    )


def top_offers(entries: int) -> Scenario:
    return Scenario("top", entries, [rising([scattered(i) for i in range(TOP_KEYS)], range(entries), 10)], size=10)


def top_n(n: int, messages: int) -> Scenario:
    return Scenario("top", n, [rising([scattered(i) for i in range(TOP_KEYS)], range(messages // TOP_KEYS), n)], n)


def scale(rows: int) -> dict[str, tuple[Scenario, Scenario]]:
    """Each workload with some entries, and with ten times as many. `rows` is the size of the largest table."""

    def both(make: Callable[[int], Scenario], larger: int) -> tuple[Scenario, Scenario]:
        return make(larger // 100 * 10), make(larger // 100 * 100)

    return {
        "join, keys in the bound": both(join_keys, rows // 10),
        "join, partners of a message": both(lambda entries: join_partners(entries, rows // 4), 1000),
        "count, rows": both(count, rows),
        "table join, rows": both(table_join, rows // 2),
        "foreign-key join, rows": both(foreign_key_join, rows // 2),
        "group_by, rows": both(group_by, rows // 2),
        "top 10, values offered to a key": both(top_offers, rows // 50),
        "top n, n": both(lambda n: top_n(n, rows // 40), 100),
    }


def hot_keys(entries: int) -> dict[str, Scenario]:
    """The first batch gives one key its entries, and the second sets them all off."""
    numbers = range(entries)

    def fill() -> Iterator[str]:
        return (event(HOT, i, i) for i in numbers)

    def much_later() -> list[str]:
        return [event(HOT, entries, 10 * HOUR_MS)]

    def pairs(right: int) -> Iterator[str]:
        return (f"{HOT}\t[{i},{right}]" for i in numbers)

    def joined(right: int) -> Iterator[str]:
        return (f"{scattered(i)}\t[{i},{right}]" for i in numbers)

    def panes() -> Iterator[str]:
        yield from (f"{HOT}\t[{FIRST_MS + i - HOUR_MS},{i + 1}]" for i in numbers)
        yield from (f"{HOT}\t[{FIRST_MS + i},{entries - i}]" for i in numbers[1:])

    batches = {
        "join: one message meets them all": (
            "join",
            Batch(fill),
            Batch(right=lambda: [event(HOT, 0, entries)], results=lambda: pairs(0)),
        ),
        "left join: all expire unmatched": (
            "left_join",
            Batch(fill),
            Batch(much_later, much_later, lambda: [*pairs(-1), f"{HOT}\t[{entries},{entries}]"]),
        ),
        "foreign-key join: their row changes": (
            "foreign_key_join",
            Batch(
                lambda: (child(scattered(i), i, HOT) for i in numbers), lambda: [event(HOT, 0, 0)], lambda: joined(0)
            ),
            Batch(right=lambda: [event(HOT, 1, entries)], results=lambda: joined(1)),
        ),
        "sliding window: all close": ("sliding", Batch(fill), Batch(much_later, results=panes)),
        "process: all timers fire": (
            "timers",
            Batch(fill),
            Batch(much_later, results=lambda: (f"{i}\t{i}" for i in numbers)),
        ),
    }
    scenarios = {name: Scenario(graph, entries, both, HOUR_MS) for name, (graph, *both) in batches.items()}
    return scenarios | {"top 10: all are offered": Scenario("top", entries, [rising([HOT], numbers, 10)], size=10)}


def open_windows(windows: int) -> Scenario:
    """Each key has one message, and all lie in one window, which only the end of the stream closes."""
    batch = Batch(
        lambda: (event(scattered(i), i, i * 1000 // windows) for i in range(windows)),
        results=lambda: (f"{scattered(i)}\t[{FIRST_MS},1]" for i in range(windows)),
    )
    return Scenario("tumbling", windows, [batch], size=60_000)
