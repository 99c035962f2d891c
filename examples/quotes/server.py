"""A server whose memory climbs. docs/growth.md hunts the cause."""

import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

PAGES = {}


def render(path):
    return f"<h1>{path}</h1>{'To be, or not to be. ' * 100}".encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        key = self.path + uuid.uuid4().hex
        if key not in PAGES:
            PAGES[key] = render(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(PAGES[key])


HTTPServer(("127.0.0.1", 8741), Handler).serve_forever()
