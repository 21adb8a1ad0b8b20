"""Who is calling: the socket's owner, a key, an end user behind a delegate key, and never a web page."""

import ctypes
import grp
import http.client
import json
import pwd
import re
import signal
import socket
import ssl
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import openai
import pytest
from harness import CallError, Daemon, Identity, freeze, needs_root, wait_for
from loopback import Certificate
from web import CHAT, LISTEN, ONE_THREAD, Reply, Web, chat

ALICE, BOB = Identity(61001), Identity(61002)
UNKNOWN_KEY = "llmd-" + "0" * 48
PAGE = "https://chat.example"


@pytest.fixture(scope="module")
def daemon(start_module_daemon, tiny_gguf):
    settings = f"[http]\nhosts = box.example\norigins = {PAGE} moz-extension://*\n"
    daemon = start_module_daemon(ONE_THREAD + settings, arguments=LISTEN)
    daemon.add_model(tiny_gguf)
    daemon.add_model(tiny_gguf, "other")
    daemon.llmctl("grant", "user", str(ALICE.uid), "m")
    return daemon


def create_key(daemon, name, *options):
    return daemon.llmctl("key", "create", name, *options).stdout.removesuffix("\n")


def models(web, **options):
    return {model["id"] for model in web.call("/v1/models", **options).json()["data"]}


def cached_tokens(web, text, headers=None, **fields):
    usage = web.call(CHAT, chat(text * 40, max_tokens=1, **fields), headers).json()["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"]


@contextmanager
def stopped(daemon):
    freeze(daemon.process.pid)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@needs_root
@pytest.mark.parametrize("unix", [False, True])
def test_a_caller_is_their_unix_user(daemon, unix):
    alice, bob = (Web(daemon, unix, identity, key="sk-dummy") for identity in (ALICE, BOB))
    assert (models(alice), models(bob)) == ({"m"}, set())
    assert alice.call(CHAT, chat()).status == 200
    assert f"llmctl grant user {BOB.uid} m" in bob.call(CHAT, chat()).error(403)["message"]


@needs_root
@pytest.mark.skipif(not has_ipv6(), reason="needs ::1")
@pytest.mark.parametrize(
    ("listen", "connect"),
    [
        ("[::1]", "::1"),
        ("127.0.0.1", "::ffff:127.0.0.1"),
        ("[::ffff:127.0.0.1]", "127.0.0.1"),
        ("127.0.0.9", "127.0.0.9"),
    ],
)
def test_each_address_family_gives_the_owner(start_daemon, tiny_gguf, listen, connect):
    daemon = start_daemon(arguments=("--listen", f"{listen}:0"))
    daemon.add_model(tiny_gguf)
    bob = Web(daemon, identity=BOB)
    bob.address = (connect, bob.address[1])
    assert f"user {BOB.uid} may not" in bob.call(CHAT, chat()).error(403)["message"]


@needs_root
def test_groups_come_from_the_user_database_on_tcp(daemon):
    nobody = pwd.getpwnam("nobody")
    daemon.llmctl("grant", "group", grp.getgrgid(nobody.pw_gid).gr_name, "m")
    daemon.llmctl("grant", "group", "61100", "other")
    assert models(Web(daemon, identity=Identity(nobody.pw_uid, (61100,)))) == {"m"}
    assert models(Web(daemon, unix=True, identity=Identity(BOB.uid, (61100,)))) == {"other"}


def test_nobody_is_an_admin_on_tcp_or_with_a_key(daemon, tiny_gguf):
    daemon.add_model(tiny_gguf, "doomed")
    key = create_key(daemon, "no-admin")
    for web in Web(daemon), Web(daemon, key=key), Web(daemon, unix=True, key=key):
        assert "only admins" in web.call("/api/delete", {"model": "doomed"}, method="DELETE").error(403)
    assert Web(daemon, unix=True).call("/api/delete", {"model": "doomed"}, method="DELETE").status == 200


@needs_root
@pytest.mark.parametrize("ending", ["close", "reset", "half"])
def test_a_client_that_sends_and_closes_is_nobody(start_daemon, tiny_gguf, ending):
    """The kernel reports a closed socket as root's, who may use every model."""
    daemon = start_daemon(arguments=LISTEN)
    daemon.add_model(tiny_gguf)
    bob = Web(daemon, identity=BOB)
    with stopped(daemon):
        sock = bob.send(CHAT, chat()).sock
        if ending == "reset":
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        sock.shutdown(socket.SHUT_WR) if ending == "half" else sock.close()
    if ending == "half":
        with sock:
            assert sock.recv(12) == b"HTTP/1.1 401"
    assert models(bob) == set()
    assert daemon.engine() is None


def join_network_of(pid):
    """Moves only the calling thread."""
    with open(f"/proc/{pid}/ns/net") as namespace:
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0


def test_a_peer_beyond_loopback_needs_a_key(start_daemon):
    """Both ends are in a network of their own, where the kernel could name the peer's owner if it were asked."""
    address = "192.0.2.1"
    setup = f"ip link set lo up; ip address add {address}/32 dev lo"
    if subprocess.run(["unshare", "--net", "sh", "-ec", setup], capture_output=True).returncode != 0:
        pytest.skip("needs iproute2, and the right to make a network namespace")
    prelude = f"""exec unshare --net sh -ec '{setup}; exec "$@"' sh "$@" """
    daemon = start_daemon(arguments=("--listen", "0.0.0.0:0"), prelude=prelude)

    def ask(host, path, key="dummy"):
        web = Web(daemon, key=key)
        web.address = (host, web.address[1])
        return inside.submit(web.call, path).result()

    with ThreadPoolExecutor(1, initializer=join_network_of, initargs=[daemon.process.pid]) as inside:
        assert "llmctl key create" in ask(address, "/v1/models").error(401)["message"]
        assert ask(address, "/v1/models", create_key(daemon, "far")).status == 200
        assert ask(address, "/health").status == ask("127.0.0.1", "/v1/models").status == 200
    assert "unencrypted" in daemon.log.read_text()


def test_without_loopback_identity_only_keys_count(start_daemon):
    daemon = start_daemon("[http]\nloopback_identity = no\n", arguments=LISTEN)
    reply = Web(daemon, key="dummy").call(CHAT, chat())
    assert "llmctl key create" in reply.error(401)["message"]
    assert (reply.headers["WWW-Authenticate"], reply.headers["Connection"]) == ("Bearer", "close")
    assert Web(daemon).call("/health").json() == {"status": "ok"}
    assert models(Web(daemon, key=create_key(daemon, "k"))) == models(Web(daemon, unix=True)) == set()


def test_a_key_is_shown_once_and_stored_hashed(daemon):
    key = create_key(daemon, "once")
    described = json.loads(create_key(daemon, "twice", "--json", "--delegate", "--expires", "2d", "-m", "OTHER"))
    assert re.fullmatch("llmd-[0-9a-f]{48}", key) and described["key"] != key
    assert described["expires"] - described["created"] == 2 * 86400

    listing = daemon.llmctl("key", "list", "--json").stdout
    assert {**described, "key": None} == next(k for k in json.loads(listing) if k["name"] == "twice") | {"key": None}
    assert (described["models"], described["local_models"], described["delegate"]) == (["other"], False, True)
    table = daemon.llmctl("key", "list").stdout
    assert re.search(r"^once .* never +no +all local ones$", table, re.MULTILINE)

    files = [path.read_bytes() for path in [daemon.log, *daemon.home.glob("llmd.db*")]]
    assert any(b"twice" in data for data in files)
    assert not any(key[5:].encode() in data for data in [*files, listing.encode(), table.encode()])


def test_keys_outlast_a_restart(start_daemon):
    daemon = start_daemon("[http]\nloopback_identity = no\nlisten = localhost:0\n")
    key = create_key(daemon, "k")
    daemon.stop()
    assert models(Web(daemon.start(), key=key)) == set()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["create", "a/b"], "'name' must"),
        (["create", ""], "'name' must"),
        (["create", "x" * 65], "limit of 64"),
        (["create", "k", "--expires", "soon"], "--expires takes"),
        (["create", "k", "--expires", "30"], "--expires takes"),
        (["create", "k", "--expires", "0d"], "--expires takes"),
        (["create", "k", "--model", "missing"], "missing"),
        (["create"], "llmctl key"),
        (["list", "--delegate"], "belong to"),
        (["revoke", "missing"], "no key named"),
        (["revoke", UNKNOWN_KEY], "not the key itself"),
    ],
)
def test_a_mistaken_key_command_is_explained(daemon, words, complaint):
    result = daemon.llmctl("key", *words, check=False)
    assert (result.returncode, result.stdout) == (1, "") and complaint in result.stderr


def test_a_name_is_taken_once(daemon):
    calls = [daemon.open("CreateKey", name="raced") for _ in range(8)]
    outcomes = []
    for call in calls:
        try:
            outcomes.append(next(call)["key"]["name"])
        except CallError as error:
            outcomes.append(error.name)
    assert sorted(outcomes) == ["Exists"] * 7 + ["raced"]


@needs_root
@pytest.mark.parametrize("words", [["create", "mine"], ["list"], ["revoke", "once"]])
def test_only_admins_manage_keys(daemon, words):
    assert "only admins" in daemon.llmctl("key", *words, identity=ALICE, check=False).stderr


def test_a_real_key_wins_and_a_dummy_is_ignored(daemon):
    key = create_key(daemon, "narrow", "--model", "other")
    for headers in [
        {"Authorization": f"Bearer {key}"},
        {"Authorization": f"bearer  {key} "},
        {"x-api-key": key},
        {"x-api-key": key, "Authorization": "Bearer dummy"},
    ]:
        assert models(Web(daemon), headers=headers) == {"other"}
    for dummy in ["ollama", "llmd-dummy", "sk-no-key-required", " "]:
        assert {"m", "other"} <= models(Web(daemon, key=dummy))
    for unix in False, True:
        assert Web(daemon, unix, key=UNKNOWN_KEY).call("/v1/models").error(401)["code"] == "invalid_api_key"


def test_grants_add_to_a_key_and_end_with_it(daemon):
    old = Web(daemon, key=create_key(daemon, "reused", "--model", "other"))
    assert "llmctl grant key reused m" in old.call(CHAT, chat()).error(403)["message"]
    daemon.llmctl("grant", "key", "reused", "m")
    assert models(old) == {"m", "other"}
    assert cached_tokens(old, "heir ") == 0

    daemon.llmctl("key", "revoke", "reused")
    assert "no key named" in daemon.llmctl("grant", "key", "reused", "m", check=False).stderr
    new = Web(daemon, key=create_key(daemon, "reused", "--model", "oth*"))
    assert models(new) == {"other"}
    assert old.call("/v1/models").status == 401
    daemon.llmctl("grant", "key", "reused", "m")
    assert cached_tokens(new, "heir ") == 0


def test_revoking_reaches_open_connections(daemon):
    web = Web(daemon, key=create_key(daemon, "open"))
    body = json.dumps(chat()).encode()
    with closing(web.connect()) as idle, closing(web.connect()) as sending:
        assert "m" in models(web, connection=idle)
        web.send(CHAT, body[:5], {"Content-Length": str(len(body))}, connection=sending)
        daemon.llmctl("key", "revoke", "open")
        sending.send(body[5:])
        assert "revoked" in Reply.read(sending.getresponse()).error(401)["message"]
        assert "revoked" in web.call("/v1/models", connection=idle).error(401)["message"]
        assert idle.sock is None


def test_a_key_expires(daemon):
    web = Web(daemon, key=create_key(daemon, "brief", "--expires", "1s"))
    wait_for(lambda: web.call("/v1/models").status == 401)
    assert "expired" in web.call("/v1/models").error(401)["message"]
    assert "(expired)" in daemon.llmctl("key", "list").stdout


def test_end_users_of_a_delegate_key_are_callers_of_their_own(daemon):
    web = Web(daemon, key=create_key(daemon, "front", "--delegate", "--model", "m"))
    assert cached_tokens(web, "moss ", user="ann") == 0
    assert cached_tokens(web, "moss ", user="ann") > 20
    assert cached_tokens(web, "moss ", {"X-OpenWebUI-User-Id": "ann"}, user="cy") > 20
    assert cached_tokens(web, "moss ", user="cy") == 0
    assert cached_tokens(web, "moss ") == 0
    assert cached_tokens(Web(daemon, key=create_key(daemon, "rival", "--delegate")), "moss ", user="ann") == 0
    for name, known in ("ann", True), ("di", False):
        usage = web.call("/v1/messages", chat("moss " * 40, metadata={"user_id": name})).json()["usage"]
        assert bool(usage.get("cache_read_input_tokens")) == known
    for bad in "x" * 513, "a\nb":
        assert web.call(CHAT, chat(user=bad)).error(400)["param"] == "user"


def test_an_end_user_is_no_unix_user(daemon):
    web = Web(daemon, key=create_key(daemon, "posing", "--delegate", "--model", "other"))
    for name in "root", "0", str(ALICE.uid), f"uid:{ALICE.uid}":
        assert web.call(CHAT, chat(user=name)).status == 403
        assert web.call(CHAT, chat(user=name, model="other")).status == 200


def test_other_callers_cannot_name_an_end_user(daemon):
    for web in Web(daemon), Web(daemon, key=create_key(daemon, "plain")):
        assert cached_tokens(web, "reed ", user="ann") < 10
        assert cached_tokens(web, "reed ", {"X-OpenWebUI-User-Id": "cy"}, user="x" * 1000) > 20


@needs_root
def test_users_share_no_cache(daemon):
    assert cached_tokens(Web(daemon), "lantern ") < 10
    assert cached_tokens(Web(daemon, identity=ALICE), "lantern ") < 10
    assert cached_tokens(Web(daemon, identity=ALICE), "lantern ") > 20
    # Over TCP, llmd cannot tell whether a program is in a sandbox.
    assert cached_tokens(Web(daemon, unix=True, identity=ALICE), "lantern ") < 10
    assert cached_tokens(Web(daemon, identity=ALICE), "lantern ", cache_salt="apart") == 0


@pytest.mark.parametrize(("field", "divides"), [("prompt_cache_key", False), ("cache_salt", True)])
def test_only_a_salt_divides_a_callers_cache(daemon, field, divides):
    web, body = Web(daemon), {"model": "m", "input": f"{field} " * 20, "max_output_tokens": 1}
    chats = [cached_tokens(web, f"{field}? ", **{field: value}) for value in "ab"]
    usages = [web.call("/v1/responses", body | {field: value}).json()["usage"] for value in "cd"]
    for n_cached in chats[1], usages[1]["input_tokens_details"]["cached_tokens"]:
        assert n_cached == 0 if divides else n_cached > 40


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "127.0.0.1:9", "[::1]:9", "0.0.0.0:9", "box.example:9"])
def test_own_hosts_pass(daemon, host):
    assert "m" in models(Web(daemon), headers={"Host": host})


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example:9", "[::1", "\xff"])
def test_a_rebound_name_is_refused(daemon, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert "Host" in Web(daemon).call(CHAT, chat(), headers).error(403)["message"]
    assert "Host" in Web(daemon).call("/v1/models", headers={"Host": host}).error(403)["message"]


def test_a_key_may_use_any_host(daemon):
    assert "m" in models(Web(daemon, key=create_key(daemon, "far")), headers={"Host": "host.docker.internal:11435"})


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://evil.example", "Content-Type": "text/plain"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://localhost:3000"},
        {"Origin": PAGE + ".evil.example"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
@pytest.mark.parametrize("unix", [False, True])
def test_another_page_is_refused(daemon, headers, unix):
    web = Web(daemon, unix)
    for reply in (
        web.call(CHAT, chat(), headers),
        web.call("/v1/models", None, headers),
        web.call(CHAT, None, headers, "OPTIONS"),
    ):
        assert "web page" in reply.error(403)["message"]
        assert "Access-Control-Allow-Origin" not in reply.headers


def test_the_same_origin_and_a_typed_address_pass(daemon):
    web = Web(daemon)
    for headers in {"Origin": web.url}, {"Sec-Fetch-Site": "none"}, {"Sec-Fetch-Site": "same-origin"}:
        assert "m" in models(web, headers=headers)


@pytest.mark.parametrize("origin", [PAGE, "moz-extension://1234"])
def test_a_listed_origin_gets_cors(daemon, origin):
    asked = {"Origin": origin, "Sec-Fetch-Site": "cross-site", "Access-Control-Request-Headers": "authorization"}
    preflight = Web(daemon).call(CHAT, None, asked, "OPTIONS")
    assert preflight.status == 204 and "POST" in preflight.headers["Access-Control-Allow-Methods"]
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization"

    replies = [Web(daemon).call(CHAT, body, asked) for body in (chat(stream=True), chat(model="missing"))]
    assert [reply.status for reply in replies] == [200, 404]
    assert {reply.headers["Access-Control-Allow-Origin"] for reply in [preflight, *replies]} == {origin}


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("tls"))


def test_tls(start_daemon, tiny_gguf, certificate):
    daemon = start_daemon(ONE_THREAD + certificate.settings, arguments=LISTEN)
    daemon.add_model(tiny_gguf)
    trusting = openai.DefaultHttpxClient(verify=ssl.create_default_context(cafile=certificate.path), trust_env=False)
    with openai.OpenAI(base_url=f"https://{Web(daemon).netloc}/v1", api_key="dummy", http_client=trusting) as client:
        whole = client.chat.completions.create(**chat(max_tokens=200)).choices[0].message.content
        chunks = client.chat.completions.create(**chat(max_tokens=200), stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks)[:8] == whole[:8] != ""
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        Web(daemon).call("/health")
    assert models(Web(daemon, unix=True)) == {"m"}


@pytest.mark.parametrize("arguments", [LISTEN, ["--check"]], ids=["start", "check"])
def test_a_wrong_certificate_is_explained(prefix, tmp_path, certificate, arguments):
    other = Certificate(tmp_path, "other").key
    for key_file, complaint in (certificate.path, "unencrypted key"), (other, "other.key"), ("missing", "missing"):
        daemon = Daemon(
            prefix, tmp_path / "home", f"[http]\ncertificate_file = {certificate.path}\nkey_file = {key_file}\n"
        )
        result = daemon.run(prefix / "bin" / "llmd", *arguments, check=False, timeout=60)
        assert result.returncode == 1 and re.fullmatch(f".*cannot set up TLS.*{complaint}.*\n", result.stderr)


def test_a_good_certificate_passes_the_check_which_writes_nothing(prefix, tmp_path, certificate):
    daemon = Daemon(prefix, tmp_path / "home", certificate.settings)
    assert daemon.run(prefix / "bin" / "llmd", "--check").stderr == ""
    assert [path.name for path in daemon.home.iterdir()] == ["llmd.conf"]
