"""Random Protobuf schemas, each with a later version of itself."""

import copy
from dataclasses import dataclass, field
from random import Random

INTEGERS = ["int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64", "sfixed32", "sfixed64"]
NUMBERS = [*INTEGERS, "bool", "float", "double"]
WRAPPED = ["Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"]
IMPORTS = {
    "google/protobuf/timestamp": ["google.protobuf.Timestamp"],
    "google/protobuf/duration": ["google.protobuf.Duration"],
    "google/protobuf/struct": ["google.protobuf.Struct", "google.protobuf.Value", "google.protobuf.ListValue"],
    "google/protobuf/wrappers": [f"google.protobuf.{name}Value" for name in WRAPPED],
    "google/protobuf/any": ["google.protobuf.Any"],
    "google/protobuf/empty": ["google.protobuf.Empty"],
    "confluent/type/decimal": ["confluent.type.Decimal"],
    "google/type/decimal": ["google.type.Decimal"],
}
WIDER = {"int32": "int64", "uint32": "uint64", "sint32": "sint64", "string": "bytes"}


@dataclass
class Field:
    name: str
    number: int
    type: str
    label: str = ""
    key: str = ""  # Of a map.
    oneof: str = ""
    options: str = ""
    group: list["Field"] | None = None


@dataclass
class Schema:
    package: str
    proto3: bool
    enums: list[list[int]]
    messages: list[list[Field]] = field(default_factory=list)


def random_field(rng: Random, schema: Schema, number: int, count: int, depth: int) -> Field:
    enum, message = f"E{rng.randrange(len(schema.enums))}", f"M{rng.randrange(count)}"
    known = rng.choice(rng.choice(list(IMPORTS.values())))
    kind = rng.choice([rng.choice(NUMBERS)] * 3 + ["string", "bytes", enum, message, known, known])
    made = Field(f"f{number}", number, kind)
    shape = rng.choice(["single", "single", "optional", "repeated", "map", "oneof"])
    if shape == "map":
        made.key = rng.choice([*INTEGERS, "bool", "string", "string", "string"])
        return made
    if shape == "oneof":
        made.oneof = rng.choice(["first", "second"])
    elif shape != "single":
        made.label = shape
    elif not schema.proto3:
        made.label = "required" if kind in NUMBERS and rng.random() < 0.3 else "optional"
    if not schema.proto3 and made.label != "required" and depth < 2 and rng.random() < 0.1:
        made.group = random_fields(rng, schema, count, depth + 1)
    elif shape == "repeated" and (kind in NUMBERS or kind == enum):
        made.options = rng.choice(["", "[packed = true]", "[packed = false]"])
    elif not schema.proto3 and kind in INTEGERS:
        made.options = rng.choice(["", "[default = 7]"])
    return made


def random_fields(rng: Random, schema: Schema, count: int, depth: int) -> list[Field]:
    numbers = rng.sample([*range(1, 25), 127, 128, 2047, 2048, 70000, 2**29 - 1], rng.randint(1, 14 - 5 * depth))
    return [random_field(rng, schema, number, count, depth) for number in numbers]


def random_schema(rng: Random, package: str) -> Schema:
    enums = [[0, *rng.sample([1, 2, 3, 4, 200, -1, 2**31 - 1, -(2**31)], rng.randint(0, 5))] for _ in range(2)]
    schema = Schema(package, rng.random() < 0.5, enums)
    count = rng.randint(1, 4)
    schema.messages = [random_fields(rng, schema, count, 0) for _ in range(count)]
    return schema


def evolve_fields(rng: Random, schema: Schema, fields: list[Field]) -> list[Field]:
    kept = [old for old in fields if rng.random() < 0.75]
    for changed in kept:
        if changed.group is not None:
            changed.group = evolve_fields(rng, schema, changed.group)
        if rng.random() < 0.2:
            changed.name = f"renamed{changed.number}"
        if rng.random() < 0.3:
            changed.type = WIDER.get(changed.type, changed.type)
        if "packed" in changed.options:
            changed.options = rng.choice(["[packed = true]", "[packed = false]"])
    added = [random_field(rng, schema, number, len(schema.messages), 2) for number in range(30, rng.randint(30, 33))]
    return kept + [new for new in added if new.label != "required"]


def evolve(rng: Random, old: Schema) -> Schema:
    new = copy.deepcopy(old)
    new.enums = [[number for number in enum if number == 0 or rng.random() < 0.7] for enum in new.enums]
    new.messages = [evolve_fields(rng, new, fields) for fields in new.messages]
    return new


def field_text(one: Field) -> str:
    if one.group is not None:
        return f"{one.label} group {one.name.title()} = {one.number} {{\n{fields_text(one.group)}}}\n"
    kind = f"map<{one.key}, {one.type}>" if one.key else one.type
    return f"{one.label} {kind} {one.name} = {one.number} {one.options};\n"


def fields_text(fields: list[Field]) -> str:
    text = ""
    for oneof in sorted({one.oneof for one in fields}):
        members = "".join(field_text(one) for one in fields if one.oneof == oneof)
        text += f"oneof {oneof} {{\n{members}}}\n" if oneof else members
    return text


def schema_text(schema: Schema) -> str:
    text = f'syntax = "proto{3 if schema.proto3 else 2}";\npackage {schema.package};\n'
    body = "".join(f"message M{i} {{\n{fields_text(fields)}}}\n" for i, fields in enumerate(schema.messages))
    for i, enum in enumerate(schema.enums):
        body += f"enum E{i} {{ {' '.join(f'E{i}_{number % 2**32} = {number};' for number in enum)} }}\n"
    used = [name for name, types in IMPORTS.items() if any(kind in body for kind in types)]
    return text + "".join(f'import "{name}.proto";\n' for name in used) + body
