"""A stub of a schema registry on loopback, for what the real one cannot do: GUIDs, signing in, and TLS.

    registry_stub.py FOLDER

It prints three ports: plain, TLS, and TLS that wants the client's certificate. FOLDER has the certificates, and
script.json, which is read for each request: {"authorization": HEADER, "answers": {"GET /path": [STATUS, JSON]}}. An
answer may have a header of its own as a third item. Each request is appended to FOLDER/requests.
"""

import json
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        script = json.loads((FOLDER / "script.json").read_text())
        request, given = f"{self.command} {self.path}", self.headers.get("Authorization")
        with (FOLDER / "requests").open("a") as requests:
            requests.write(request + "\n")
        missing = [404, {"error_code": 40401, "message": "Subject not found."}]
        status, content, *own = script["answers"].get(request, missing)
        if given != (own[0] if own else script.get("authorization")):
            # A careless server repeats what it was sent.
            status, content = 401, {"error_code": 401, "message": f"No entry with {given}"}
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = answer


def serve(client_certificate: ssl.VerifyMode | None) -> int:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if client_certificate is not None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(FOLDER / "server.crt", FOLDER / "server.key")
        context.load_verify_locations(FOLDER / "client.crt")
        context.verify_mode = client_certificate
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever).start()
    return server.server_port


print(serve(None), serve(ssl.CERT_NONE), serve(ssl.CERT_REQUIRED), flush=True)
threading.Event().wait()
