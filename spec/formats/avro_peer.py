"""Seeded schemas, readers and values, with fastavro's answers, for avro_peer_spec.lua.

avro_peer.py cases COUNT   prints a Lua table on each line
avro_peer.py check COUNT   reads Neap's two encodings of each value, in hexadecimal, and prints what is wrong
"""

import decimal
import io
import json
import random
import re
import struct
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS, SchemaResolutionError
from fastavro.write import LOGICAL_WRITERS

VALUES_PER_SCHEMA = 4
PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]
PROMOTIONS = {"int": ["long", "float", "double"], "long": ["float", "double"], "float": ["double"], "string": ["bytes"]}
TIMES = [("int", "date"), ("int", "time-millis"), ("long", "time-micros"), ("long", "timestamp-millis")]
TIMES += [("long", "timestamp-nanos"), ("long", "local-timestamp-micros")]
FIELD_NAME = "[a-fx][a-z0-9]*"
DURATION = ["months", "days", "milliseconds"]


@dataclass(eq=False)
class Type:
    kind: str
    name: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    children: list["Type"] = field(default_factory=list)  # Branches, items, or the fields' types.
    fields: list[dict[str, Any]] = field(default_factory=list)

    @property
    def label(self) -> str:
        return self.name or self.kind


def teach_fastavro() -> None:
    """Times stay integers, as in Lua, and it gets the logical types that it lacks."""
    for kind, logical in TIMES:
        LOGICAL_READERS.pop(f"{kind}-{logical}", None)
    LOGICAL_READERS["string-uuid"] = lambda data, *_: data
    LOGICAL_READERS["fixed-uuid"] = lambda data, *_: str(uuid.UUID(bytes=data))
    LOGICAL_WRITERS["fixed-uuid"] = lambda data, _: uuid.UUID(data).bytes
    LOGICAL_READERS["fixed-duration"] = lambda data, *_: dict(zip(DURATION, struct.unpack("<3I", data), strict=True))
    LOGICAL_WRITERS["fixed-duration"] = lambda data, _: struct.pack("<3I", *data.values())


def spell(of: Type, defined: set[Type], space: str = "") -> Any:
    if of.kind == "union":
        return [spell(branch, defined, space) for branch in of.children]
    own_space, _, short = of.name.rpartition(".")
    name = short if own_space == space else of.name
    if of.name and of in defined:
        return name
    defined.add(of)
    spelt = {"type": of.kind, **({"name": name} if name else {}), **of.attributes}
    if of.kind == "record":
        pairs = zip(of.fields, of.children, strict=True)
        spelt["fields"] = [{**each, "type": spell(child, defined, own_space)} for each, child in pairs]
    elif of.children:
        spelt["items" if of.kind == "array" else "values"] = spell(of.children[0], defined, space)
    return spelt if len(spelt) > 1 else of.kind


class Generator:
    def __init__(self, seed: int) -> None:
        self.dice = random.Random(seed)
        self.names = 0
        self.whole: list[Type] = []
        self.open: list[Type] = []
        self.evolved: dict[Type, Type] = {}
        self.is_shortest = True  # fastavro gives -128, -32768 and so on a byte more than they need.

    def name(self) -> str:
        self.names += 1
        return f"{self.dice.choice(['a', 'a', 'b.c'])}.T{self.names}"

    def logical(self) -> Type:
        dice = self.dice
        precision = dice.choice([1, 3, 9, 18, 19, 20, 38, 60])
        digits = {"logicalType": "decimal", "precision": precision, "scale": dice.randint(0, precision)}
        kind, time = dice.choice(TIMES)
        return dice.choice(
            [
                Type(kind, "", {"logicalType": time}),
                Type("bytes", "", digits),
                Type("fixed", self.name(), {"size": precision // 2 + dice.randint(1, 3), **digits}),
                Type("string", "", {"logicalType": "uuid"}),
                Type("fixed", self.name(), {"size": 16, "logicalType": "uuid"}),
                Type("fixed", self.name(), {"size": 12, "logicalType": "duration"}),
            ]
        )

    def record(self, depth: int) -> Type:
        made = Type("record", self.name())
        self.open.append(made)
        made.fields = [{"name": name} for name in self.dice.sample("abcdef", self.dice.randint(depth == 0, 5))]
        made.children = [self.type(depth + 1) for _ in made.fields]
        self.whole.append(self.open.pop())
        return made

    def union(self, depth: int) -> Type:
        branches = [self.type(depth + 1) for _ in range(self.dice.randint(1, 5))]
        if self.dice.random() < 0.3:
            branches += [Type("null"), self.dice.choice(self.open)]
        records = [branch for branch in branches if branch.kind == "record" and branch in self.whole]
        if records:
            branches.append(replace(records[0], name=self.name()))
        unique = {branch.label: branch for branch in branches if branch.kind != "union"}
        return Type("union", children=self.dice.sample(list(unique.values()), len(unique)) or [Type("null")])

    def type(self, depth: int) -> Type:
        dice = self.dice
        choice = dice.randrange(14 if depth < 4 else 8)
        if choice < 4:
            return Type(dice.choice(PRIMITIVES))
        if choice < 6:
            return self.logical()
        if choice == 6:
            return Type("enum", self.name(), {"symbols": dice.sample("ABCDE", dice.randint(1, 4))})
        if choice == 7:
            return dice.choice([*self.whole, Type("fixed", self.name(), {"size": dice.choice([1, 4])})])
        if choice < 10:
            return Type(dice.choice(["array", "map"]), children=[self.type(depth + 1)])
        return self.union(depth) if choice < 12 else self.record(depth)

    def integer(self, bits: int) -> int:
        limit = 1 << self.dice.choice([bits - 1, self.dice.randrange(bits)])
        return self.dice.choice([-limit, limit - 1, self.dice.randrange(-limit, limit)])

    def text(self) -> str:
        return "".join(self.dice.choices('AB\0"é€😀z', k=self.dice.choice([0, 1, 1, 4, 70])))

    def decimal(self, of: Type) -> decimal.Decimal:
        most = 10 ** of.attributes["precision"] - 1
        unscaled = max(-most, min(most, self.integer(most.bit_length() + 1)))
        self.is_shortest &= unscaled >= 0 or (-unscaled).bit_length() == (-unscaled - 1).bit_length()
        return decimal.Decimal(f"{unscaled}e-{of.attributes['scale']}")

    def real(self, kind: str) -> float:
        layout = "f" if kind == "float" else "d"
        number: float = struct.unpack(layout, self.dice.randbytes(struct.calcsize(layout)))[0]
        return self.dice.choice([number if number == number else float("-inf"), 0.5, 3.0])

    def value(self, of: Type, depth: int = 0) -> Any:
        """With each union's branch named, in a tuple."""
        dice, logical = self.dice, of.attributes.get("logicalType")
        count = dice.choice([0, 1, 3]) if depth < 6 else 0
        if logical == "decimal":
            return self.decimal(of)
        if logical == "uuid":
            return str(uuid.UUID(bytes=dice.randbytes(16)))
        if logical == "duration":
            return {part: self.integer(32) % 2**32 for part in DURATION}
        if of.kind == "union":
            nulls = [branch for branch in of.children if branch.kind == "null" and depth >= 6]
            branch = dice.choice(nulls or of.children)
            return branch.label, self.value(branch, depth + 1)
        makers: dict[str, Callable[[], Any]] = {
            "null": lambda: None,
            "boolean": lambda: dice.random() < 0.5,
            "int": lambda: self.integer(32),
            "long": lambda: self.integer(64),
            "float": lambda: self.real("float"),
            "double": lambda: self.real("double"),
            "bytes": lambda: dice.choice([b"A", dice.randbytes(dice.choice([0, 4, 130]))]),
            "string": self.text,
            "enum": lambda: dice.choice(of.attributes["symbols"]),
            "fixed": lambda: dice.randbytes(of.attributes["size"]),
            "array": lambda: [self.value(of.children[0], depth + 1) for _ in range(count)],
            "map": lambda: {
                key: self.value(of.children[0], depth + 1) for key in sorted(self.text() for _ in range(count))
            },
            "record": lambda: {
                each["name"]: self.value(child, depth + 1) for each, child in zip(of.fields, of.children, strict=True)
            },
        }
        return makers[of.kind]()

    def added_field(self) -> tuple[dict[str, Any], Type]:
        """fastavro gives a default as its JSON, so these are of types whose values are that."""
        plain = Type(self.dice.choice(["null", "boolean", "int", "long", "string"]))
        record = Type("record", self.name(), children=[plain], fields=[{"name": "x"}])
        of = self.dice.choice([plain, record, Type("array", children=[record]), Type("map", children=[plain])])
        added = {
            "name": f"added{self.names}",
            "default": {"B": self.value(plain)} if of.kind == "map" else self.value(of),
        }
        if self.dice.random() < 0.02:
            del added["default"]
        return added, Type("union", children=[of, Type("double")]) if self.dice.random() < 0.3 else of

    def evolve_record(self, of: Type, made: Type) -> None:
        dice = self.dice
        pairs = [
            ({"name": each["name"] + "2", "aliases": ["z", each["name"]]} if dice.random() < 0.2 else each, child)
            for each, child in zip(of.fields, of.children, strict=True)
            if dice.random() < 0.8
        ]
        pairs = [(each, self.evolve(child)) for each, child in pairs]
        pairs = [(each, Type("boolean") if dice.random() < 0.01 else child) for each, child in pairs]
        pairs += [self.added_field() for _ in range(dice.choice([0, 0, 1, 2]))]
        dice.shuffle(pairs)
        made.fields, made.children = [each for each, _ in pairs], [child for _, child in pairs]

    def evolve_union(self, of: Type) -> Type:
        """Branches that can be promoted stay: fastavro would take a decimal for text, or milliseconds for micros."""
        kept = [each for each in of.children if each.kind in ("int", "string", "bytes") or self.dice.random() < 0.95]
        branches = [self.evolve(branch, True) for branch in kept]
        return Type("union", children=self.dice.sample(branches, len(branches)) or [Type("null")])

    def evolve(self, of: Type, is_branch: bool = False) -> Type:
        dice = self.dice
        if of.kind == "union":
            return self.evolve_union(of)
        made = self.evolved.get(of)
        if not made:
            made = replace(of, attributes=dict(of.attributes))
            if of.name:
                self.evolved[of] = made
            if of.name and dice.random() < 0.2:
                made.name, made.attributes["aliases"] = self.name(), [of.name]
            if of.kind == "record":
                self.evolve_record(of, made)
            elif of.kind == "enum":
                made.attributes["symbols"] = dice.sample("ABCDE", dice.choice([3, 5, 5]))
                if dice.random() < 0.8:
                    made.attributes["default"] = made.attributes["symbols"][-1]
            elif of.children:
                made.children = [self.evolve(of.children[0])]
            elif not is_branch and not of.attributes and dice.random() < 0.4:
                made.kind = dice.choice(PROMOTIONS.get(of.kind, [of.kind]))
        is_wrapped = not is_branch and made.kind != "null" and dice.random() < 0.15
        return Type("union", children=[Type("null"), made]) if is_wrapped else made


@dataclass
class Case:
    seed: int
    writer: Any
    reader: Any
    data: bytes
    is_shortest: bool

    def read(self, data: bytes, reader: Any = None) -> Any:
        source = io.BytesIO(data)
        value = fastavro.schemaless_reader(source, self.writer, reader)
        assert not source.read()
        return value


def cases(count: int) -> Iterator[Case]:
    for seed in range(1, count + 1):
        generator = Generator(seed)
        root = generator.record(0)
        writer, reader = spell(root, set()), spell(generator.evolve(root, True), set())
        for _ in range(VALUES_PER_SCHEMA):
            out = io.BytesIO()
            generator.is_shortest = True
            fastavro.schemaless_writer(out, writer, generator.value(root))
            yield Case(seed, writer, reader, out.getvalue(), generator.is_shortest)


def lua(value: Any) -> str:
    if isinstance(value, dict):
        # A null field is nil. No key of a map has a field's name.
        kept = {key: item for key, item in value.items() if item is not None or not re.fullmatch(FIELD_NAME, key)}
        return "{" + ",".join(f"[{lua(key)}]={lua(item)}" for key, item in kept.items()) + "}"
    if isinstance(value, list):
        return "array{" + ",".join(map(lua, value)) + "}"
    if isinstance(value, str | bytes):
        return f'hex"{(value.encode() if isinstance(value, str) else value).hex()}"'
    if isinstance(value, decimal.Decimal):
        return f'decimal"{value:f}"'
    if isinstance(value, float):
        return value.hex().replace("inf", "1/0")
    if isinstance(value, int) and not isinstance(value, bool):
        return hex(value % 2**64)
    return json.dumps(value)


def plain(value: Any) -> Any:
    """As far as Lua tells values apart, so that any branch that loses nothing gives the same."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return plain(value.encode()) if isinstance(value, str) else (type(value), value)


def print_case(case: Case) -> None:
    try:
        resolved = lua(case.read(case.data, case.reader))
    except SchemaResolutionError:
        resolved = "nil"
    schemas = f"writer=[==[{json.dumps(case.writer)}]==],reader=[==[{json.dumps(case.reader)}]==]"
    print(
        f"{{seed={case.seed},{schemas},bytes={lua(case.data)},value={lua(case.read(case.data))},resolved={resolved}}}"
    )


def has_keys_among(value: Any, names: set[str]) -> bool:
    if isinstance(value, dict):
        return set(value) <= names or has_keys_among(list(value.values()), names)
    return isinstance(value, list) and any(has_keys_among(item, names) for item in value)


def is_tie(case: Case, value: Any, names: list[str]) -> bool:
    """Whether the two records have as many fields, or the table is empty, and both have all its keys."""
    types: dict[str, Any] = {}
    fastavro.parse_schema(case.writer, types)
    first, second = ({field["name"] for field in types[name]["fields"]} for name in names)
    return has_keys_among(value, first & second if len(first) == len(second) else set())


def check_case(case: Case, line: str) -> None:
    """The line has the decoded value's bytes, and then those of a copy, or the two records that it fits."""
    first, second = line.strip().split(",")
    expected = plain(case.read(case.data))
    if " and " in second and not is_tie(case, expected, second.split(" and ")):
        print(f"seed {case.seed}: {second} do not tie")
    sent_on, built = bytes.fromhex(first), bytes.fromhex(first if " and " in second else second)
    if case.is_shortest and sent_on != case.data:
        print(f"seed {case.seed}: {case.data.hex()} was sent on as {sent_on.hex()}")
    for data in sent_on, built:
        if plain(case.read(data)) != expected:
            print(f"seed {case.seed}: {case.read(case.data)} was written as {case.read(data)}")


def main() -> None:
    teach_fastavro()
    for case in cases(int(sys.argv[2])):
        if sys.argv[1] == "cases":
            print_case(case)
        else:
            check_case(case, sys.stdin.readline())
    if sys.argv[1] == "check":
        print("checked")


main()
