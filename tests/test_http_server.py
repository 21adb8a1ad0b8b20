"""The HTTP server itself: listening, limits, time-outs, slow backends, slow readers and hang-ups."""

import json
import os
import re
import signal
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
from harness import Daemon, freeze, wait_for
from web import CHAT, LISTEN, ONE_THREAD, Reply, Web, chat, stalled

ENDLESS = {"max_tokens": 4000, "ignore_eos": True}
# Far more than the sockets between the engine and the client can hold.
FLOOD = chat(**ENDLESS, stream=True, logprobs=True, top_logprobs=20)
LIMITS = "[limits]\nrequest_size = 64K\n[http]\nkeep_alive = 1\n"


@pytest.fixture(scope="module")
def daemon(start_module_daemon, tiny_gguf):
    daemon = start_module_daemon(ONE_THREAD + LIMITS, arguments=LISTEN)
    daemon.add_model(tiny_gguf)
    daemon.call("LoadModel", model="m")
    return daemon


@pytest.fixture(params=["tcp", "unix"])
def web(request, daemon):
    return Web(daemon, unix=request.param == "unix")


@pytest.fixture
def serve(start_daemon, tiny_gguf):
    def start(config=""):
        daemon = start_daemon(ONE_THREAD + config, arguments=LISTEN)
        daemon.add_model(tiny_gguf)
        return daemon

    return start


def wait_for_requests(daemon, count):
    wait_for(lambda: daemon.engine()["requests"] == count)


def count_sockets(daemon):
    targets = []
    for link in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return sum(target.startswith("socket:") for target in targets)


def read_to_end(sock):
    with sock, sock.makefile("rb") as file:
        return file.read()


@pytest.mark.parametrize(
    "address", ["11435", ":11435", "localhost", "127.0.0.1:65536", "::1:80", "http://localhost:80"]
)
def test_a_bad_address_is_explained(prefix, tmp_path, address):
    for config, arguments in ("", ["--listen", address]), (f"[http]\nlisten = {address}\n", ["--check"]):
        result = Daemon(prefix, tmp_path / "home", config).run(prefix / "bin" / "llmd", *arguments, check=False)
        assert result.returncode == 1 and "write HOST:PORT" in result.stderr


# Neither sends a packet: the first is no valid name, and the second cannot be bound without an interface.
@pytest.mark.parametrize("address", ["a..b:11435", "[fe80::1]:11435"])
def test_the_check_refuses_a_host_that_a_start_would(prefix, tmp_path, address):
    def run(config, *arguments):
        result = Daemon(prefix, tmp_path / "home", config).run(prefix / "bin" / "llmd", *arguments, check=False)
        return result.returncode, result.stderr

    status, complaint = run("", "--listen", address)
    assert status == 1 and f"cannot listen on {address}" in complaint
    assert run("", "--check", "--listen", address) == run(f"[http]\nlisten = {address}\n", "--check") == (1, complaint)


def test_the_check_passes_beside_the_daemon_that_has_the_port(daemon, prefix):
    assert daemon.run(prefix / "bin" / "llmd", "--check", "--listen", Web(daemon).netloc).stderr == ""


def test_a_port_in_use_is_explained(daemon, prefix, tmp_path):
    address = Web(daemon).netloc
    result = Daemon(prefix, tmp_path / "home").run(prefix / "bin" / "llmd", "--listen", address, check=False)
    assert result.returncode == 1 and re.fullmatch(f".*{address}: the port is already in use.*\n", result.stderr)
    assert not list((tmp_path / "home").glob("*.sock"))


def test_tcp_is_off_unless_asked_for(start_daemon):
    daemon = start_daemon()
    assert "listen" not in daemon.call("GetStatus")
    assert Web(daemon, unix=True).call("/health").json() == {"status": "ok"}
    daemon.stop()
    assert not (daemon.home / "http.sock").exists()


def test_one_connection_carries_replies_streams_and_refusals(web):
    bodies = [chat(), chat(stream=True), b"{", chat(model="missing", stream=True), chat()]
    with closing(web.connect()) as connection:
        replies = [web.call(CHAT + "?beta=true", body, connection=connection) for body in bodies]
        replies += [web.call(path, chat(), connection=connection) for path in ("/nowhere", "/v1/models")]
        replies += [web.call("/v1/models/", method="HEAD", connection=connection)]
    assert [reply.status for reply in replies] == [200, 200, 400, 404, 200, 404, 405, 200]
    assert replies[6].headers["Allow"] == "GET"
    assert len({reply.headers["x-request-id"] for reply in replies}) == len(replies)
    assert replies[0].json()["id"] == "chatcmpl-" + replies[0].headers["x-request-id"]


def test_pipelined_requests_are_answered_in_order(web):
    sock = web.socket()
    sock.sendall(b"GET /v1/models/m HTTP/1.1\r\nHost: localhost\r\n\r\nGET /%ff HTTP/1.0\r\n\r\n")
    assert re.findall(rb"HTTP/1\.. (\d+)", read_to_end(sock)) == [b"200", b"404"]


def test_a_stream_reaches_an_http_1_0_client(web):
    body, sock = json.dumps(chat(stream=True, max_tokens=50)).encode(), web.socket()
    sock.sendall(b"POST %s HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (CHAT.encode(), len(body), body))
    assert read_to_end(sock).endswith(b"}\n\ndata: [DONE]\n\n")


def test_chunked_bodies_and_expect(web):
    body = b"\xef\xbb\xbf" + json.dumps(chat()).encode()
    assert web.call(CHAT, iter([body[:9], body[9:]])).status == 200
    with closing(web.send(CHAT, b"", {"Expect": "100-continue", "Content-Length": str(len(body))})) as connection:
        assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")
        connection.send(body)
        assert connection.getresponse().status == 200


def test_a_large_body_is_refused_before_it_is_sent(web):
    error = web.call(CHAT, b"", {"Content-Length": str(200 << 20)}).error(413)
    assert "65536 bytes (request_size)" in error["message"]
    assert web.call(CHAT, iter([b" " * 50000] * 20)).error(413) == error
    assert web.call(CHAT, json.dumps(chat()).encode().ljust(65536)).status == 200


@pytest.mark.parametrize(
    ("body", "headers", "complaint"),
    [
        (b"[1]", {}, "JSON object"),
        (b'{"messages": [{', {}, "invalid JSON"),
        (b'{"model": "\xff"}', {}, "invalid JSON"),
        (b"[" * 5000, {}, "nested deeper"),
        (b"", {}, "'messages' is required"),
        (b"\x1f\x8b", {"Content-Encoding": "gzip"}, "Content-Encoding"),
    ],
    ids=range(6),
)
def test_a_bad_body_is_explained(daemon, body, headers, complaint):
    assert complaint in Web(daemon).call(CHAT, body, headers).error(400)["message"]


def test_headers_have_a_limit(daemon):
    assert Web(daemon).call("/health", headers={"X-Long": "x" * 8000}).status == 200
    assert Web(daemon).call("/health", headers={"X-Long": "x" * 17000}).status == 431


def test_a_slow_backend_gets_headers_and_keep_alives_out(daemon):
    with stalled(daemon):
        good, bad = (
            Web(daemon).send(CHAT, chat(text, stream=True)).getresponse() for text in ("Wait.", "word " * 5000)
        )
        assert good.status == bad.status == 200
        assert [good.readline() for _ in range(4)] == [b": keep-alive\n", b"\n"] * 2
    assert Reply.read(good).events()[-1]["choices"][0]["finish_reason"] == "length"
    assert [event["error"]["code"] for event in Reply.read(bad).events()] == ["context_length_exceeded"]


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_while_queued_cancels(daemon, web, stream):
    before = daemon.engine()["output_tokens"]
    with stalled(daemon):
        with closing(web.send(CHAT, chat(**ENDLESS, stream=stream))):
            wait_for_requests(daemon, 1)
            n_sockets = count_sockets(daemon)
        wait_for(lambda: count_sockets(daemon) < n_sockets)
        web.call("/health")
    wait_for_requests(daemon, 0)
    assert daemon.engine()["output_tokens"] == before


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_while_running_cancels(daemon, web, stream):
    before = daemon.engine()["output_tokens"]
    with closing(web.send(CHAT, FLOOD | {"stream": stream})) as connection:
        wait_for_requests(daemon, 1)
        if stream:
            assert connection.sock.recv(1)
    wait_for_requests(daemon, 0)
    assert daemon.engine()["output_tokens"] - before < 4000


def test_a_slow_reader_holds_back_only_its_own_request(daemon):
    web = Web(daemon, unix=True)
    with closing(web.send(CHAT, FLOOD | {"max_tokens": 900})) as connection:
        response = connection.getresponse()
        # Left alone, the first request would end long before this one.
        assert web.call(CHAT, chat(max_tokens=1200, ignore_eos=True)).json()["usage"]["completion_tokens"] == 1200
        assert daemon.engine()["requests"] == 1
        choices = [event["choices"][0] for event in Reply.read(response).events()]
    assert sum(len(choice["logprobs"]["content"]) for choice in choices if "logprobs" in choice) == 900


def test_a_reader_that_never_reads_is_dropped(serve):
    daemon = serve("[limits]\nclient_timeout = 1\n")
    with closing(Web(daemon, unix=True).send(CHAT, FLOOD)) as connection:
        assert connection.sock.recv(1)
        wait_for_requests(daemon, 0)
        assert b"[DONE]" not in read_to_end(connection.sock)


def test_silent_clients_time_out_but_waiting_ones_do_not(serve):
    daemon = serve("[limits]\nclient_timeout = 1\n")
    web = Web(daemon)
    with stalled(daemon):
        waiting = web.send(CHAT, chat())
        for _ in range(2):
            silent, halfway = web.socket(), web.send(CHAT, b"{", {"Content-Length": "9"}).sock
            assert read_to_end(silent) == read_to_end(halfway) == b""
    with closing(waiting):
        assert waiting.getresponse().status == 200


def test_a_client_that_leaves_halfway_frees_its_socket(serve):
    daemon = serve()
    web = Web(daemon)
    web.call("/health")
    before = count_sockets(daemon)
    freeze(daemon.process.pid)
    for _ in range(20):
        web.send(CHAT, b"{", {"Content-Length": "9"}).close()
    daemon.process.send_signal(signal.SIGCONT)
    web.call("/health")
    wait_for(lambda: count_sockets(daemon) <= before)


def test_a_user_has_only_so_many_connections(serve):
    daemon = serve("[limits]\nconnections_per_user = 4\n")
    web, keyed = Web(daemon), Web(daemon, key=daemon.call("CreateKey", name="k")["secret"])
    with ExitStack() as held:
        for _ in range(4):
            # The native connections above count too, until the daemon has seen them close.
            wait_for(
                lambda: web.call("/v1/models", connection=held.enter_context(closing(web.connect()))).status == 200
            )
        reply = web.call("/v1/models")
        assert "connections_per_user" in reply.error(429)["message"]
        assert (reply.headers["Retry-After"], reply.headers["x-should-retry"]) == ("1", "true")
        assert keyed.call("/v1/models").status == 200
    wait_for(lambda: web.call("/v1/models").status == 200)


def test_requests_and_bytes_are_charged_and_refunded(serve):
    daemon = serve("[limits]\nrequests_per_user = 1\nbytes_per_user = 8K\n")
    web = Web(daemon, key=daemon.call("CreateKey", name="front", delegate=True)["secret"])
    with stalled(daemon):
        first = web.send(CHAT, chat(user="ann", padding="x" * 5000))
        wait_for_requests(daemon, 1)
        assert "requests_per_user" in web.call(CHAT, chat(user="ann")).error(429)["message"]
        assert "bytes_per_user" in web.call(CHAT, chat(user="cy", padding="x" * 5000)).error(429)["message"]
        second = web.send(CHAT, chat(user="cy"))
        wait_for_requests(daemon, 2)
    for connection in first, second:
        with closing(connection):
            assert Reply.read(connection.getresponse()).status == 200
    assert web.call(CHAT, chat(user="ann", padding="x" * 5000)).status == 200


def test_an_answer_is_charged_while_it_is_gathered(serve):
    daemon = serve("[limits]\nbytes_per_user = 1M\n")
    web = Web(daemon)
    assert "bytes_per_user" in web.call(CHAT, FLOOD | {"stream": False}).error(429)["message"]
    wait_for_requests(daemon, 0)
    assert daemon.engine()["output_tokens"] < 4000
    # The charge has come back, and a stream that keeps nothing pays nothing.
    assert web.call(CHAT, FLOOD | {"stream": False, "max_tokens": 80}).status == 200
    assert web.call(CHAT, FLOOD | {"max_tokens": 200}).events()[-1]["choices"][0]["finish_reason"] == "length"


def test_guests_make_room_for_a_key(serve):
    daemon = serve("[http]\nloopback_identity = no\nguest_connections = 3\nguest_timeout = 1h\n")
    web = Web(daemon, key=daemon.call("CreateKey", name="k")["secret"])
    with ExitStack() as held:
        known = held.enter_context(closing(web.connect()))
        assert web.call("/v1/models", connection=known).status == 200
        guests = [held.enter_context(web.socket()) for _ in range(10)]
        assert [guest.recv(1) for guest in guests[:7]] == [b""] * 7
        assert web.call("/v1/models").status == web.call("/v1/models", connection=known).status == 200


def test_a_guest_has_little_time(serve):
    web = Web(serve("[http]\nloopback_identity = no\nguest_timeout = 1\n[limits]\nclient_timeout = 1h\n"))
    assert read_to_end(web.socket()) == b""


def test_a_dying_engine_ends_the_stream_with_an_error(serve):
    daemon = serve()
    web = Web(daemon, unix=True)
    with closing(web.send(CHAT, FLOOD)) as connection:
        response = connection.getresponse()
        os.kill(daemon.engine()["pid"], signal.SIGKILL)
        assert Reply.read(response).events()[-1]["error"]["type"] == "server_error"
    assert web.call(CHAT, chat()).status == 200


def test_stopping_tells_those_who_wait(serve):
    daemon = serve("[http]\nkeep_alive = 1\n")
    web = Web(daemon)
    with ExitStack() as held:
        unread = held.enter_context(closing(Web(daemon, unix=True).send(CHAT, FLOOD)))
        assert unread.sock.recv(1)
        with stalled(daemon):
            whole, stream = (held.enter_context(closing(web.send(CHAT, chat(stream=s)))) for s in (False, True))
            held.enter_context(closing(web.send(CHAT, b"{", {"Content-Length": "9"})))
            streaming = stream.getresponse()
            daemon.process.send_signal(signal.SIGINT)
            refused = Reply.read(whole.getresponse())
        assert "stopping" in refused.error(503)["message"] and refused.headers["Retry-After"] == "1"
        assert "stopping" in Reply.read(streaming).events()[-1]["error"]["message"]
        daemon.process.wait(60)
