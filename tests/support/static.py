"""`python static.py FOLDER PORT [PEM]` serves a folder, over TLS if it is given a certificate."""

import ssl
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    def do_POST(self):
        """Add the body to the file of that name."""
        with Path(self.translate_path(self.path)).open("ab") as file:
            file.write(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()


if __name__ == "__main__":
    folder, port, *pem = sys.argv[1:]
    handler = partial(Handler, directory=folder)
    server = ThreadingHTTPServer(("", int(port)), handler)
    if pem:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*pem)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
