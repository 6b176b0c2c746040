"""Random messages, and the Lua value that each should be."""

import math
import struct
from decimal import Decimal
from random import Random
from typing import Any

from google.protobuf.descriptor import FieldDescriptor as F

SIGNED = {F.CPPTYPE_INT32: 31, F.CPPTYPE_INT64: 63}
UNSIGNED = {F.CPPTYPE_UINT32: 32, F.CPPTYPE_UINT64: 64}
TIMES = ("google.protobuf.Timestamp", "google.protobuf.Duration")


def is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def random_scalar(rng: Random, field: Any) -> Any:
    if bits := SIGNED.get(field.cpp_type):
        return rng.choice([0, -1, 2**bits - 1, -(2**bits), rng.getrandbits(rng.randint(1, bits)) * rng.choice([1, -1])])
    if bits := UNSIGNED.get(field.cpp_type):
        return rng.choice([0, 2**bits - 1, 2 ** (bits - 1), rng.getrandbits(rng.randint(1, bits))])
    if field.enum_type:
        numbers = [value.number for value in field.enum_type.values]
        is_open = not field.enum_type.is_closed and field.enum_type.name != "NullValue"
        return rng.choice(numbers + [77] * is_open)
    if field.type == F.TYPE_BOOL:
        return rng.random() < 0.5
    length = rng.choice([0, 1, 5, 12, 130])
    if field.type == F.TYPE_BYTES:
        return rng.randbytes(length)
    if field.type == F.TYPE_STRING:
        return "".join(rng.choices("abc \0é€😀", k=length))
    layout = struct.Struct("f" if field.type == F.TYPE_FLOAT else "d")
    (number,) = layout.unpack(rng.randbytes(layout.size))
    return rng.choice([0.0, -0.0, 3.0, 0.5, math.inf, math.nan, 1.0 if math.isnan(number) else number])


def fill_time(rng: Random, message: Any) -> None:
    nanos = rng.choice([0, 5_000_000, 1, 999_999_999, rng.randrange(10**9)])
    if message.DESCRIPTOR.name == "Timestamp":
        message.seconds, message.nanos = rng.choice([0, -1, -62135596800, 253402300799, rng.randrange(2**31)]), nanos
    else:
        sign = rng.choice([1, -1])
        message.seconds, message.nanos = sign * rng.choice([0, 1, 315576000000 - 1]), sign * nanos


def decimal_text(unscaled: int, scale: int) -> str:
    return format(Decimal(f"{unscaled}e{-scale}"), "f")


def fill_decimal(rng: Random, message: Any) -> None:
    unscaled, scale = rng.getrandbits(rng.choice([1, 7, 8, 63, 64, 130])) * rng.choice([1, -1]), rng.randint(0, 6)
    if message.DESCRIPTOR.full_name == "google.type.Decimal":
        message.value = decimal_text(unscaled, scale)
    else:
        message.value = unscaled.to_bytes((unscaled + (unscaled < 0)).bit_length() // 8 + 1, signed=True)
        message.precision, message.scale = len(str(abs(unscaled))), scale


def fill_field(rng: Random, message: Any, field: Any, depth: int) -> None:
    holder = getattr(message, field.name)
    if is_map(field):
        key_field, value_field = field.message_type.fields
        for key in dict.fromkeys(random_scalar(rng, key_field) for _ in range(rng.randint(0, 3))):
            if value_field.message_type:
                fill(rng, holder[key], depth + 1)
            else:
                holder[key] = random_scalar(rng, value_field)
    elif field.is_repeated and field.message_type:
        for _ in range(rng.randint(0, 3)):
            fill(rng, holder.add(), depth + 1)
    elif field.is_repeated:
        holder.extend(random_scalar(rng, field) for _ in range(rng.choice([0, 1, 3, 20])))
    elif field.message_type:
        holder.SetInParent()
        fill(rng, holder, depth + 1)
    else:
        setattr(message, field.name, random_scalar(rng, field))


def fill(rng: Random, message: Any, depth: int = 0) -> None:
    name, fields = message.DESCRIPTOR.full_name, list(message.DESCRIPTOR.fields)
    if name in TIMES:
        fill_time(rng, message)
    elif name.endswith(".type.Decimal"):
        fill_decimal(rng, message)
    elif name == "google.protobuf.Value":
        fill_field(rng, message, rng.choice(fields if depth < 5 else fields[:4]), depth)
    else:
        for field in fields:
            if field.is_required or rng.random() < (0.8 if name.startswith("google.") else 0.8 - 0.25 * depth):
                fill_field(rng, message, field, depth)


def lua_string(data: bytes) -> str:
    return '"' + "".join(f"\\{byte}" for byte in data) + '"'


def lua_scalar(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f'D"{value}"' if value >= 2**63 else hex(value % 2**64)
    if isinstance(value, float):
        return value.hex() if math.isfinite(value) else {"inf": "1/0", "-inf": "-1/0", "nan": "NAN"}[str(value)]
    return lua_string(value.encode() if isinstance(value, str) else value)


def lua_item(field: Any, value: Any) -> str:
    if field.message_type:
        return lua_message(value)
    known = field.enum_type and field.enum_type.values_by_number.get(value)
    return lua_scalar(known.name if known else value)


def lua_field(message: Any, field: Any) -> str:
    value = getattr(message, field.name)
    if is_map(field):
        value_field = field.message_type.fields[1]
        return "{" + ",".join(f"[{lua_scalar(key)}]={lua_item(value_field, value[key])}" for key in sorted(value)) + "}"
    if field.is_repeated:
        return "array{" + ",".join(lua_item(field, item) for item in value) + "}"
    return lua_item(field, value)


def lua_any_value(message: Any) -> str:
    kind = message.WhichOneof("kind")
    number = message.number_value
    if kind == "number_value" and number.is_integer() and abs(number) <= 2**53 and str(number) != "-0.0":
        return lua_scalar(int(number))
    return "null" if kind == "null_value" else lua_field(message, message.DESCRIPTOR.fields_by_name[kind])


def lua_message(message: Any) -> str:
    name, fields = message.DESCRIPTOR.full_name, message.DESCRIPTOR.fields
    if name in TIMES:
        nanos = message.seconds * 10**9 + message.nanos
        return lua_scalar(-(-nanos // 10**6) if nanos < 0 and name.endswith("Duration") else nanos // 10**6)
    if name == "google.type.Decimal":
        return f'D"{message.value}"'
    if name == "confluent.type.Decimal":
        return f'D"{decimal_text(int.from_bytes(message.value, signed=True), message.scale)}"'
    if name == "google.protobuf.Value":
        return lua_any_value(message)
    if name.startswith("google.protobuf.") and name.endswith(("Value", "Struct")):
        return lua_field(message, fields[0])
    shown = {one.name: lua_field(message, one) for one in fields if not one.has_presence or message.HasField(one.name)}
    return "{" + ",".join(f"{key}={value}" for key, value in shown.items() if value != "null") + "}"
