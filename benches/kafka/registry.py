"""As much of a schema registry as a copy needs. Equal schemas have one id, whatever their subject."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any


@contextmanager
def registry() -> Iterator[str]:
    """Serves on loopback, and gives its URL."""
    schemas: list[Any] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            schema = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if schema not in schemas:
                schemas.append(schema)
            self.answer(200, {"id": schemas.index(schema)})

        def do_GET(self) -> None:
            _, found, number = self.path.partition("?")[0].partition("/schemas/ids/")
            if found:
                self.answer(200, schemas[int(number)])
            else:
                self.answer(404, {"error_code": 40401})

        def answer(self, status: int, body: Any) -> None:
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
