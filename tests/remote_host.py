"""Another web server on loopback, for the daemon to fetch from and call back."""

import contextlib
import http.server
import json
import ssl
import threading
from dataclasses import dataclass
from email.message import Message

from harness import wait_until


@dataclass(frozen=True)
class Visit:
    method: str
    path: str
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.visits.append(Visit(self.command, self.path, self.headers, body))
        with contextlib.suppress(OSError):
            self.server.pages.get(self.path, page(status=404 if self.command == "GET" else 204))(self)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def page(content=b"", status=200, pause=None, **headers):
    """What answers at one path. With `pause`, an Event, the second half of the content waits for that."""

    def answer(handler):
        handler.send_response(status)
        for name, value in {"Content_Length": len(content), **headers}.items():
            if value is not None:
                handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(content[: len(content) // 2])
        if pause:
            pause.wait(60)
        handler.wfile.write(content[len(content) // 2 :])

    return answer


class RemoteHost(http.server.ThreadingHTTPServer):
    """`pages` maps paths to what answers there. Elsewhere a GET gets 404, and a POST 204."""

    block_on_close = False
    request_queue_size = 128

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.visits = {}, []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def offer(self, path, *arguments, **options):
        """Adds a page, and returns its address."""
        self.pages[path] = page(*arguments, **options)
        return self.url + path

    def visits_to(self, path):
        return [visit for visit in self.visits if visit.path == path]

    def wait_for(self, path, count=1):
        wait_until(lambda: len(self.visits_to(path)) >= count, f"{count} requests for {path}")
        return self.visits_to(path)
