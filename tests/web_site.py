"""A web site on loopback, for the agent to fetch from."""

from urllib.parse import urlsplit

from loopback import Handler, Server


class _Handler(Handler):
    # No connection is used twice.
    protocol_version = "HTTP/1.0"

    def do_GET(self):
        self.server.paths.append(self.path)
        status, headers, body = self.server.pages.get(urlsplit(self.path).path, (404, {}, b""))
        if body is None:
            self.rfile.read(1)
            return
        self.send_head(status, headers | {"Content-Length": len(body)})
        self.wfile.write(body)

    def do_CONNECT(self):
        """As a proxy, it plays the site too."""
        self.server.paths.append(f"CONNECT {self.path}")
        self.send_head(200, {})
        self.close_connection = False


class Site(Server):
    def __init__(self, host, tls=None):
        self.pages, self.paths, self.n_connections = {}, [], 0
        super().__init__(_Handler, tls=tls, host=host)

    def verify_request(self, request, address):
        self.n_connections += 1
        return True

    def add(self, path, body, kind="text/html", status=200, **headers):
        """Returns its URL. With None for `body`, it never answers."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.pages[path] = status, {"Content-Type": kind} | headers, body.encode() if isinstance(body, str) else body
        return self.url + path

    def redirect(self, path, target):
        return self.add(path, "", status=302, Location=target)
