"""A Hugging Face Hub with its CDN, and an HTTP proxy, on loopback. Each is a context manager."""

import hashlib
import http.client
import json
import select
import socket
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qs, quote, unquote, urlsplit

from loopback import Handler, Server

_LFS_SUFFIXES = (".gguf", ".safetensors")


@dataclass
class Seen:
    """One request. Its header names are in lower case."""

    method: str
    target: str
    headers: dict

    @property
    def path(self):
        return unquote(self.target)


@dataclass
class Fault:
    """Spoils the next `times` GET requests for a file whose path ends with `file`."""

    file: str
    times: int = 1
    status: int | None = None  # answers with this and `headers`, in place of the file
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None  # hangs up at this offset in the file
    stall_at: int | None = None  # falls silent at this offset, until MockHub.release()
    flip_at: int | None = None
    ignore_range: bool = False
    range_shift: int = 0  # answers a Range from another offset
    extra: bytes = b""


@dataclass
class Repository:
    commits: dict = field(default_factory=dict)  # each commit's files
    branches: dict = field(default_factory=dict)
    token: str | None = None  # makes it private, unless it is gated
    gated: bool = False


class _Handler(Handler):
    def serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Seen(self.command, self.path, headers))
        self.server.serve(self)

    do_GET = do_HEAD = do_CONNECT = serve

    def reply(self, status, headers=None, body=b""):
        self.send_head(status, (headers or {}) | {"Content-Length": len(body)})
        if self.command != "HEAD":
            self.wfile.write(body)


class _Server(Server):
    def __init__(self, serve, tls=None):
        self.serve, self.requests = serve, []
        super().__init__(_Handler, tls=tls)


def _entry(path, content, masked):
    entry = {"type": "file", "path": path, "size": len(content)}
    entry["oid"] = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    if path.lower().endswith(_LFS_SUFFIXES):
        entry["oid"] = "0" * 40  # It would be that of the pointer file.
        entry["lfs"] = {"oid": "*" * 64 if masked else hashlib.sha256(content).hexdigest(), "size": len(content)}
    return entry


class MockHub:
    """Point HF_ENDPOINT at `url`. Like the real Hub, it redirects requests for weights to another origin."""

    def __init__(self, page_size=1000, tls=None):
        self.page_size = page_size
        self.repositories, self.renamed, self.faults = {}, {}, []
        self.on_listed = lambda: None
        self._released = threading.Event()
        self._hub, self._cdn = _Server(self._serve_hub, tls), _Server(self._serve_cdn, tls)
        self.url, self.requests, self.cdn_requests = self._hub.url, self._hub.requests, self._cdn.requests

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release()
        self._hub.stop()
        self._cdn.stop()

    def add(self, name, files, branch="main", token=None, gated=False):
        """Commits `files`, a dict from paths to bytes or a folder, and returns the commit."""
        if not isinstance(files, dict):
            files = {str(path.relative_to(files)): path.read_bytes() for path in files.rglob("*") if path.is_file()}
        repository = self.repositories.setdefault(name, Repository(token=token, gated=gated))
        commit = hashlib.sha1(f"{name} {len(repository.commits)}".encode()).hexdigest()
        repository.commits[commit], repository.branches[branch] = files, commit
        return commit

    def spoil(self, file, **how):
        """See Fault."""
        self.faults.append(Fault(file, **how))

    def release(self):
        """Lets stalled answers go on."""
        self._released.set()

    def downloads(self, file=""):
        """The GET requests for weights whose path ends with `file`."""
        return [seen for seen in self.cdn_requests if seen.method == "GET" and seen.path.endswith(file)]

    def _serve_hub(self, request):
        url = urlsplit(request.path)
        is_api = url.path.startswith("/api/models/")
        owner, repo, topic, revision, *rest = map(unquote, url.path.removeprefix("/api/models").split("/")[1:])
        name, path = f"{owner}/{repo}", "/".join(rest)
        if name in self.renamed:
            return request.reply(307, {"Location": request.path.replace(name, self.renamed[name], 1)})

        repository = self.repositories.get(name)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        locked = repository and repository.token and token != repository.token
        if not repository or (locked and not repository.gated):
            return request.reply(404 if token else 401, {"X-Error-Code": "RepoNotFound"} if token else {})
        commit = repository.branches.get(revision, revision)
        if commit not in repository.commits:
            return request.reply(404, {"X-Error-Code": "RevisionNotFound"})

        files = repository.commits[commit]
        if is_api and topic == "revision":
            return request.reply(200, body=json.dumps({"id": name, "sha": commit}).encode())
        if is_api:
            return self._list(request, url, [_entry(*item, locked) for item in files.items()])
        if locked:
            return request.reply(403 if token else 401, {"X-Error-Code": "GatedRepo"})
        if path not in files:
            return request.reply(404, {"X-Error-Code": "EntryNotFound"})

        entry = _entry(path, files[path], False)
        if "lfs" not in entry:
            return self._send_file(request, path, files[path], {"ETag": f'"{entry["oid"]}"', "X-Repo-Commit": commit})
        location = f"{self._cdn.url}/{name}/{commit}/{quote(path)}"
        linked = {"X-Linked-Etag": f'"{entry["lfs"]["oid"]}"', "X-Linked-Size": entry["size"]}
        request.reply(302, {"Location": location, "X-Repo-Commit": commit} | linked, b"Found")

    def _list(self, request, url, entries):
        start = int(parse_qs(url.query).get("cursor", ["0"])[0])
        end = start + self.page_size
        link = f'<{self.url}{url.path}?recursive=true&cursor={end}>; rel="next"'
        self.on_listed()
        request.reply(200, {"Link": link} if end < len(entries) else {}, json.dumps(entries[start:end]).encode())

    def _serve_cdn(self, request):
        owner, repo, commit, path = unquote(urlsplit(request.path).path)[1:].split("/", 3)
        self._send_file(request, path, self.repositories[f"{owner}/{repo}"].commits[commit][path], {})

    def _take_fault(self, path):
        fault = next((fault for fault in self.faults if fault.times > 0 and path.endswith(fault.file)), Fault(""))
        fault.times -= 1
        return fault

    def _send_file(self, request, path, content, headers):
        if request.command == "HEAD":
            return request.reply(200, headers, content)
        fault = self._take_fault(path)
        if fault.status:
            return request.reply(fault.status, fault.headers)

        content = bytearray(content + fault.extra)
        if fault.flip_at is not None:
            content[fault.flip_at] ^= 1
        status, start = 200, 0
        if "Range" in request.headers and not fault.ignore_range:
            status, start = 206, int(request.headers["Range"].removeprefix("bytes=").rstrip("-")) + fault.range_shift
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
            if start >= len(content):
                return request.reply(416)

        request.send_head(status, headers | {"Content-Length": len(content) - start})
        end = next((at for at in (fault.cut_at, fault.stall_at) if at is not None), len(content))
        request.wfile.write(content[start:end])
        if fault.stall_at is not None:
            self._released.wait()
            request.wfile.write(content[max(start, end) :])
        request.close_connection = fault.cut_at is not None


class MockProxy:
    """Forwards to loopback alone. With `authorization`, it wants that value in Proxy-Authorization."""

    def __init__(self, authorization=None):
        self.authorization = authorization
        self._server = _Server(self._serve)
        self.url, self.requests = self._server.url, self._server.requests

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.stop()

    def _serve(self, request):
        url = urlsplit(f"//{request.path}" if request.command == "CONNECT" else request.path)
        if request.headers.get("Proxy-Authorization") != self.authorization:
            return request.reply(407)
        if url.hostname != "127.0.0.1":
            return request.reply(403)
        if request.command == "CONNECT":
            return self._tunnel(request, url.port)

        upstream = http.client.HTTPConnection(url.hostname, url.port)
        upstream.request(request.command, url._replace(scheme="", netloc="").geturl(), headers=dict(request.headers))
        answer = upstream.getresponse()
        request.send_head(answer.status, dict(answer.getheaders()))
        request.wfile.write(answer.read())
        upstream.close()

    def _tunnel(self, request, port):
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            request.send_head(200, {})
            request.close_connection = True
            other = {upstream: request.connection, request.connection: upstream}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
