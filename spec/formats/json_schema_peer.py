"""Prints random schemas and values, each with the verdict of Python's jsonschema: SEED COUNT."""

import json
import random
import sys
from collections.abc import Callable
from typing import Any

import jsonschema

DRAFTS = [jsonschema.Draft7Validator, jsonschema.Draft201909Validator, jsonschema.Draft202012Validator]
KEYS = ["a", "b", "ab", "é"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
SCALARS = [None, True, False, 0, 1, 1.0, 2, -3, 2.5, 6, 2**53 + 1, 2**64, "", "a", "ab", "1", "é\U0001f600", "\0b"]
rng = random.Random(int(sys.argv[1]))


def some(choices: list[str]) -> list[str]:
    return rng.sample(choices, rng.randint(1, 2))


def value(depth: int) -> object:
    kind = rng.random() if depth else 1
    if kind < 0.3:
        return [value(depth - 1) for _ in range(rng.randint(0, 3))]
    if kind < 0.6:
        return {key: value(depth - 1) for key in rng.sample(KEYS, rng.randint(0, 3))}
    return rng.choice(SCALARS)


def schema(draft: Any, depth: int, may_refer: bool) -> object:
    if depth == 0 or rng.random() < 0.1:
        return rng.choice([True, False, {"type": some(TYPES)}, {"type": some(TYPES)}])

    def same() -> object:
        return schema(draft, depth - 1, may_refer)

    def part() -> object:
        return schema(draft, depth - 1, True)

    def one(names: str, argument: object) -> dict[str, object]:
        return {rng.choice(names.split()): argument}

    tuples = ("prefixItems", "items") if draft is jsonschema.Draft202012Validator else ("items", "additionalItems")
    makers: list[Callable[[], dict[str, object]]] = [
        lambda: {"type": some(TYPES)},
        lambda: {"const": value(1)},
        lambda: {"enum": [value(1) for _ in range(6)]},
        lambda: one("minimum maximum exclusiveMinimum exclusiveMaximum", rng.choice([0, 1, 2.5, 2**53, 2**64 - 1])),
        lambda: {"multipleOf": rng.choice([2, 3, 0.5])},
        lambda: one("minLength maxLength minItems maxItems minProperties maxProperties", rng.randint(0, 3)),
        lambda: {"pattern": rng.choice(["^a", "b$", "^..$"])},
        lambda: {"uniqueItems": rng.random() < 0.8},
        lambda: {"contains": part(), **one("minContains maxContains x-other", rng.randint(0, 2))},
        lambda: {tuples[0]: [part(), part()], tuples[1]: part()},
        lambda: {"items": {"allOf": [part()]}},
        lambda: one("additionalProperties propertyNames", part()),
        lambda: one("properties patternProperties", {key: part() for key in some(KEYS)}),
        lambda: {"required": some(KEYS)},
        lambda: one("allOf anyOf oneOf", [same(), same()]),
        lambda: {"not": same()},
        lambda: {"if": same(), **one("then else", same())},
        lambda: {"$ref": rng.choice(["#", "#/definitions/x"])} if may_refer else {},
    ]
    if draft is jsonschema.Draft7Validator:
        makers.append(lambda: {"dependencies": {"a": some(KEYS), "b": same()}})
    else:
        makers.append(lambda: {"dependentRequired": {"a": some(KEYS)}, "dependentSchemas": {"b": same()}})
    return {name: argument for make in rng.sample(makers, rng.randint(1, 4)) for name, argument in make().items()}


for _ in range(int(sys.argv[2])):
    draft = rng.choice(DRAFTS)
    document = {
        "$schema": draft.META_SCHEMA["$id"],
        "definitions": {"x": schema(draft, 2, False)},
        "allOf": [schema(draft, 3, False)],
    }
    validator = draft(document)
    cases = [[json.dumps(case), validator.is_valid(case)] for case in (value(2) for _ in range(12))]
    print(json.dumps({"schema": json.dumps(document), "cases": cases}))
