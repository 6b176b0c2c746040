"""Prints what Python's standard library makes of seeded input, as a JSON list. The argument names the subject."""

import base64
import hashlib
import hmac
import json
import random
import re
import sys
from urllib.parse import quote, quote_plus

dice = random.Random(1)


def binary(size: int) -> dict[str, object]:
    data, key = dice.randbytes(size), dice.randbytes(dice.choice([0, 1, 64, 65]))
    return {
        "bytes": list(data),
        "key": list(key),
        "sha256": hashlib.sha256(data).hexdigest(),
        "md5": hashlib.md5(data).hexdigest(),
        "hmac": hmac.new(key, data, "sha256").hexdigest(),
        "base64": base64.b64encode(data).decode(),
        "base64_url": base64.urlsafe_b64encode(data).decode(),
        "base64_lines": base64.encodebytes(data).decode(),
        "hex": data.hex(),
        "url": quote(data, safe=""),
        "form": quote_plus(data),
    }


def sequence(depth: int) -> str:
    """Groups are not repeated: the two libraries differ on what an empty repetition captures."""
    items = []
    for _ in range(dice.randrange(4)):
        if depth and dice.random() < 0.3:
            items.append(f"({sequence(depth - 1)}|{sequence(depth - 1)})")
        elif dice.random() < 0.15:
            items.append(dice.choice(["^", "$", r"\b", "(?=a)", "(?<!é)"]))
        else:
            atom = dice.choice(["a", "b", "é", "😀", ".", "[^a]", r"\d", r"\D", r"\w", r"\S", r"\s"])
            items.append(atom + dice.choice(["", "", "?", "*", "+", "*?", "{1,2}"]))
    return "".join(items)


def search(size: int) -> dict[str, object]:
    pattern, text = sequence(2), "".join(dice.choices("aab1 é😀\n", k=size))
    compiled = re.compile(pattern, re.ASCII)
    return {
        "pattern": pattern,
        "text": text,
        "matches": [match.groups("") or [match[0]] for match in compiled.finditer(text)],
        "replaced": compiled.sub(r"<\g<0>>", text),
    }


if sys.argv[1] == "binary":
    print(json.dumps([binary(size) for size in [*range(130), 5000]]))
else:
    print(json.dumps([search(size) for size in [*range(20)] * 50 + [800] * 10]))
