"""A stub of a schema registry on loopback, for what the real one cannot do: GUIDs, signing in, and TLS.

    registry_stub.py FOLDER

It prints three ports: plain, TLS, and TLS that wants the client's certificate. FOLDER has the certificates, and
script.json, which is read for each request: {"authorization": HEADER, "answers": {"GET /path": [STATUS, JSON]}}. An
answer may have a header of its own as a third item. Each request is appended to FOLDER/requests.
"""

import asyncio
import json
import sys
from pathlib import Path

from http_service import Connection, Request, listen, tls_context

FOLDER = Path(sys.argv[1])


def answer(connection: Connection, request: Request) -> None:
    script = json.loads((FOLDER / "script.json").read_text())
    line, given = f"{request.method} {request.target}", request.header("authorization")
    with (FOLDER / "requests").open("a") as requests:
        requests.write(line + "\n")
    missing = [404, {"error_code": 40401, "message": "Subject not found."}]
    status, content, *own = script["answers"].get(line, missing)
    if given != (own[0] if own else script.get("authorization")):
        # A careless server repeats what it was sent.
        status, content = 401, {"error_code": 401, "message": f"No entry with {given}"}
    connection.reply(request, status, json.dumps(content).encode(), [])


async def main() -> None:
    contexts = None, tls_context(FOLDER, is_mutual=False), tls_context(FOLDER, is_mutual=True)
    print(*[await listen(answer, context) for context in contexts], flush=True)
    await asyncio.Event().wait()


asyncio.run(main())
