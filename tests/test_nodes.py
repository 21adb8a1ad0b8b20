"""One llmd as the provider of another, over TLS with a private CA and a delegate key."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from auditing import records
from harness import Identity, needs_root, read_until, refusal, user, wait_for
from loopback import Certificate
from metering import AT_NOON, allowances, used
from redis_server import RedisServer
from scripted_provider import Hold, ScriptedProvider, usage
from web import CHAT, LISTEN, ONE_THREAD, Web, chat

FAR = f"""{ONE_THREAD}{AT_NOON}
[quota small]
user = key:near/key:front/thrifty*
per = end_user
requests_per_day = 1
[quota slow]
user = key:near/key:front/hasty
concurrency = 1
[rule banned]
user = key:near/key:front/banned
deny = *
[route cached]
backend = up/m
cache = exact
"""


@pytest.fixture(scope="module")
def pki(scratch):
    """The authorities "ca" and "other", and a certificate for 127.0.0.1 from the first."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    ca = Certificate(folder, "ca")
    return SimpleNamespace(ca=ca, other=Certificate(folder, "other"), node=Certificate(folder, "node", authority=ca))


def address(node):
    return "https://" + node.call("GetStatus")["listen"]


def create_key(node, name, *models):
    return node.call("CreateKey", name=name, delegate=True, models=models)["secret"]


def link(near, far, pki, name, key, **parameters):
    parameters = {"preset": "llmd", "ca": pki.ca.path.read_text()} | parameters
    return near.add_provider(name, address(far), key=key, **parameters)


@pytest.fixture(scope="module")
def cloud():
    with ScriptedProvider() as server:
        server.respond = lambda request: ["Hello.", usage(7, 3)]
        yield server


@pytest.fixture(scope="module")
def far(start_module_daemon, pki, tiny_gguf, cloud):
    node = start_module_daemon(pki.node.settings + FAR, arguments=LISTEN)
    node.add_model(tiny_gguf)
    cloud.add_to(node)
    return node


@pytest.fixture(scope="module")
def key(far):
    return create_key(far, "near", "m", "up/*")


@pytest.fixture(scope="module")
def near(start_module_daemon, far, pki, key):
    """Its pool has a second key, on which no quota or rule lies."""
    node = start_module_daemon(arguments=LISTEN)
    link(node, far, pki, "far", key, keys=[create_key(far, "spare", "m", "up/*")])
    return node


@pytest.fixture(scope="module")
def ask_as(near):
    """Through a front end's key at the near node."""
    web = Web(near, key=create_key(near, "front", "far/*"))
    return lambda name, **fields: web.call(CHAT, chat(model="far/up/m", user=name) | fields)


def test_only_the_given_authority_is_trusted(start_daemon, far, pki, key, tmp_path):
    node = start_daemon(env={"CURL_CA_BUNDLE": str(pki.other.path)})
    # As a Windows editor saves it, and with the private key left in.
    text = "subject=ca\n" + pki.ca.key.read_text() + pki.ca.path.read_text()
    (tmp_path / "ca").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "key").write_text(key)
    options = ["--preset", "llmd", "--key-file", tmp_path / "key"]
    node.llmctl("provider", "add", "far", address(far), *options, "--ca-file", tmp_path / "ca")
    node.stop()
    assert node.start().ask("Hi", model="far/up/m").text == "Hello."
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in node.home.glob("llmd.db*"))

    # Neither may use the connection that is open now.
    assert "--ca-file" in link(node, far, pki, "public", key, ca=None)["problem"]
    assert "certificate" in link(node, far, pki, "wrong", key, ca=pki.other.path.read_text())["problem"]
    by_name = {"url": address(far).replace("127.0.0.1", "localhost"), "ca": text, "key": key}
    assert "localhost" in node.add_provider("misnamed", **by_name)["problem"]

    assert "must hold a certificate" in refusal(link, node, far, pki, "x", key, ca="nothing").message
    assert "cut off" in refusal(link, node, far, pki, "x", key, ca=text[:-40]).message
    assert "https://" in refusal(node.call, "AddProvider", name="x", url="http://127.0.0.1:1", ca=text).message


@pytest.mark.parametrize("task", [{"prompt": "Hi", "max_tokens": 1}, {"messages": [{"role": "user", "content": "Hi"}]}])
def test_what_a_request_says_of_itself_survives(near, far, cloud, task):
    parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
    marks = {"class": "background", "project": "论文\r\nX: 1", "client_id": "mine", "traceparent": parent}
    own = near.ask(model="far/up/m", **task, **marks).events[0]["id"]
    start, _ = records(far, id=own)

    assert start["account"] == "key:near/" + near.call("GetStatus")["caller"]["user"]
    assert [start[name] for name in ("class", "project", "client_id")] == ["background", marks["project"], "mine"]
    assert start["origin_id"] == own != start["id"]
    assert records(near, "end", id=own)[0]["notes"]["provider_ids"] == [start["id"]]
    headers = cloud.requests[-1].headers
    assert (headers["X-Client-Request-Id"], headers["traceparent"], headers["X-Llmd-Relay"]) == ("mine", parent, None)


def test_a_local_only_request_stays_local_there(start_daemon, far, pki, key, cloud):
    node, n_before = start_daemon(), len(cloud.requests)
    link(node, far, pki, "far", key)
    link(node, far, pki, "beside", key, local=True)
    request = {"local_only": True, "max_tokens": 1}

    assert node.ask("Hi", model="beside/m", **request).usage["output_tokens"] == 1
    here, there = (refusal(node.ask, "Hi", model=model, **request) for model in ("far/m", "beside/up/m"))
    assert here.name == there.name == "PermissionDenied" and len(cloud.requests) == n_before
    assert there.message.startswith("provider 'beside'") and not here.message.startswith("provider")


def test_a_callers_wish_for_a_fresh_answer_survives(near, cloud):
    n_before = len(cloud.requests)
    for use in ("use", "use", "bypass"):
        near.ask("Hi", model="far/cached", response_cache=use)
    assert len(cloud.requests) == n_before + 2


def test_end_users_have_their_own_cache_and_usage(far, ask_as):
    def count_cached(name):
        counts = ask_as(name, model="far/m", messages=[{"role": "user", "content": "z" * 99}]).json()["usage"]
        return counts["prompt_tokens_details"]["cached_tokens"]

    names = ["ann", "ann ", "é" * 255 + "1", "é" * 255 + "2"]
    assert [count_cached(name) for name in names] == [0] * 4 and count_cached("ann") > 0
    rows = {
        row["user"]: row["requests"]
        for row in used(far, "user", "model")
        if row["model"] == "m" and "front" in row["user"]
    }
    assert rows.pop("key:near/key:front/ann") == 2 and list(rows.values()) == [1] * 3


def test_a_proxys_user_cannot_pass_for_another(far, key):
    """The proxy adds its key and the user's name, and passes on the headers that the user has sent."""
    relay = json.dumps({"user": "victim", "origin_id": "0" * 24})
    reply = Web(far, unix=True, key=key).call(
        CHAT, chat(model="up/m"), {"X-OpenWebUI-User-Id": "bob", "X-Llmd-Relay": relay}
    )
    (start,) = records(far, "start", id=reply.headers["x-request-id"])
    assert start["account"] == "key:near/bob" and "origin_id" not in start


@needs_root
def test_unix_users_are_end_users(near, far):
    near.call("AddGrant", grant={"kind": "user", "name": "61200", "model": "far/*"})
    own = near.ask("Hi", model="far/up/m", identity=Identity(61200)).events[0]["id"]
    assert records(far, "start", id=own)[0]["account"] == "key:near/61200"


def test_a_refusal_there_is_that_callers_alone(near, cloud, ask_as):
    ask_as("thrifty").json()
    for stream in (False, True):
        spent = ask_as("thrifty", stream=stream)
        assert (spent.error(429)["code"], spent.headers["x-should-retry"]) == ("insufficient_quota", "false")
        assert "quota 'small'" in spent.text and int(spent.headers["Retry-After"]) > 3600
        assert "[rule banned]" in ask_as("banned", stream=stream).error(403)["message"]

    hold = Hold()
    cloud.script(hold, "Hello.")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(ask_as, "hasty")
        assert hold.reached.wait(60)
        second = ask_as("hasty")
        hold.release()
    assert (second.error(429)["code"], second.headers["Retry-After"]) == ("rate_limit_exceeded", "1")
    assert first.result().status == ask_as("thrifty too").status == 200

    (provider,) = near.call("ListProviders")["providers"]
    assert provider["health"] == "up" and provider["keys"] == [{"missing": False}] * 2
    assert "wrong or spent" not in near.log.read_text()
    assert [record["error"] for record in records(near, "end", user="banned")] == ["PermissionDenied"] * 2


def test_a_revoked_key_is_still_a_bad_key(start_daemon, far, pki):
    node = start_daemon()
    link(node, far, pki, "far", create_key(far, "doomed", "m"))
    far.call("RevokeKey", name="doomed")
    assert "refused llmd's key" in refusal(node.ask, "Hi", model="far/m").message


@pytest.mark.parametrize("preset", ["llmd", "compatible", "anthropic"])
def test_two_nodes_that_point_at_each_other(start_daemon, pki, cloud, preset):
    a, b = (start_daemon(pki.node.settings, arguments=LISTEN) for _ in range(2))
    cloud.add_to(a)
    for one, other in [(a, b), (b, a)]:
        link(one, other, pki, "peer", create_key(other, "peer", "peer/*", "up/*"), preset=preset)
        one.call("SetAlias", alias="round", model="peer/round")

    assert "has come back" in refusal(a.ask, "Hi", model="round").message
    assert [record["kind"] for record in records(a, "start", "refusal")] == ["start", "refusal"]
    assert b.ask("Hi", model="peer/up/m").text == "Hello."
    for _ in range(2):
        lists = [node.call("ListProviders")["providers"][-1] for node in (a, b)]
        assert [(item["models"], item.get("problem")) for item in lists] == [([], None), (["peer/up/m"], None)]


def test_routes_that_fall_back_on_each_other(start_daemon, pki, cloud):
    config = pki.node.settings + "[route r]\nbackend = peer/r\nbackend = up/m\n"
    a, b = (start_daemon(config, arguments=LISTEN) for _ in range(2))
    for one, other in [(a, b), (b, a)]:
        cloud.add_to(one)
        link(one, other, pki, "peer", create_key(other, "peer", "peer/*", "up/*"))

    own = a.ask("Hi", model="r").events[0]["id"]
    assert [record["model"] for record in records(b, "start", id=own)] == ["peer/r", "up/m"]


@pytest.mark.parametrize("before", [[], ["One, "]], ids=["silent", "writing"])
def test_what_is_cancelled_there_is_no_outage_here(start_daemon, far, pki, key, cloud, before):
    node = start_daemon("[providers]\nbreaker_failures = 1\n[route r]\nbackend = far/up/m\nbackend = up/m\n")
    link(node, far, pki, "far", key)
    cloud.add_to(node)
    cloud.script(*before, hold := Hold())
    call = node.submit(model="r", messages=[user("Hi")])
    wait_for(hold.reached.is_set)
    if before:
        read_until(call, "text")
    far.call("CancelRequest", id=far.call("ListRequests")["requests"][-1]["id"])
    error = refusal(list, call)
    assert error.name == "Cancelled" and "cancelled by" in error.message
    assert node.ask("Hi", model="r").events[0]["model"] == "far/up/m"


def test_a_chain_has_a_limit(near):
    def send(via):
        return Web(near).call(CHAT, chat(model="absent"), {"X-Llmd-Via": via})

    names = [f"{number:016x}" for number in range(5)]
    assert send(",".join(names[:4])).status == 404
    assert "limit of 4" in send(",".join(names)).error(400)["message"]
    assert "malformed" in send(names[0] + ",").error(400)["message"]


def test_a_shared_quota_counts_a_request_once(start_daemon, pki, cloud, scratch):
    quotas = "[quota all]\nper = everyone\nconcurrency = 1\nrequests_per_day = 9\ntokens_per_day = 1000\n"
    quotas += "cost_per_day = 1000\n[quota nodes]\nkey = near\nrequests_per_day = 9\n"
    quotas += "[price far/*]\ninput = 0\n[price up/*]\ninput = 100000\n"

    def count(node):
        return {
            (quota, setting): item["used"] for (quota, setting, _), item in allowances(node).items() if item["used"]
        }

    with RedisServer(Path(tempfile.mkdtemp(dir=scratch))) as redis:
        config = f"[cluster]\nredis = {redis.url}\ntimeout = 5m\nlease = 5m\n{AT_NOON}{quotas}"
        far, near = start_daemon(pki.node.settings + config, arguments=LISTEN), start_daemon(config, arguments=LISTEN)
        cloud.add_to(far)
        cloud.add_to(near)
        key = create_key(far, "near", "up/*")
        link(near, far, pki, "far", key)
        near.ask("Hi", model="far/up/m", max_tokens=5)
        # The cost and the second quota apply only at the far node.
        once = {("all", "requests_per_day"): 1, ("all", "tokens_per_day"): 10, ("all", "cost_per_day"): 1}
        once[("nodes", "requests_per_day")] = 1
        wait_for(lambda: count(far) == once)
        assert "\nllmd_cluster_connected 1\n" in far.llmctl("metrics").stdout

        # Whoever holds the key cannot make that claim, even with a proof that a node has sent to somebody else.
        cloud.add_to(near, "far", preset="llmd", key="another", replace=True)
        near.ask("Hi", model="far/m", max_tokens=5)
        seen = {name: cloud.requests[-1].headers[name] for name in ("X-Llmd-Relay", "X-Llmd-Proof")}
        assert "all:requests_per_day" in json.loads(seen["X-Llmd-Relay"])["counted"]
        Web(near, key=key).call(CHAT, chat(model="up/m"), seen).json()
        assert count(near)["all", "requests_per_day"] == 3
