"""What all scripted HTTP servers share, and certificates for them."""

import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        # Clients hang up in the middle of answers.
        with suppress(OSError):
            super().handle()

    def send_head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()


class Server(ThreadingHTTPServer):
    """It serves at once. Handlers reach `owner` through `self.server`; `tls` is a Certificate's context."""

    # A client that finds the queue full tries again only after a second.
    request_queue_size = 256

    def __init__(self, handler, owner=None, tls=None, host="127.0.0.1", port=0):
        super().__init__((host, port), handler)
        self.owner = owner
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def __exit__(self, *details):
        self.stop()


class Certificate:
    """A new one in `folder`, valid for `subject`. Without an `authority` it signs itself, and can be one for others."""

    def __init__(self, folder, name="server", subject="IP:127.0.0.1", authority=None):
        self.path, self.key = folder / f"{name}.pem", folder / f"{name}.key"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName={subject}"]
        if authority:
            command += ["-CA", authority.path, "-CAkey", authority.key, "-addext", "basicConstraints=CA:FALSE"]
        subprocess.run([*command, "-keyout", self.key, "-out", self.path], check=True, capture_output=True)

        # For a scripted server, and for llmd.conf.
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(self.path, self.key)
        self.settings = f"[http]\ncertificate_file = {self.path}\nkey_file = {self.key}\n"
