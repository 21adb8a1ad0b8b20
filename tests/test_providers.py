"""Adding, listing, granting and removing providers, and how llmd reaches them."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import test_access
from harness import needs_root, refusal, wait_for
from loopback import Certificate
from people import ADMIN, MEMBER, OWNER, STRANGER, visible
from scripted_provider import Hold, ScriptedProvider, failure, whole
from web import CHAT, Web, chat

KEY = "sk-test-4f9a1c7e2b8d6035aa"
shared_daemon = test_access.daemon


@pytest.fixture
def daemon(start_daemon, provider):
    provider.respond = lambda request: "Hello."
    return start_daemon("[providers]\nretry_delay = 0\n")


def says_hello(daemon, model="up/m", **request):
    return daemon.ask("Hi", model=model, **request).text == "Hello."


def granted(daemon):
    return [grant["model"] for grant in daemon.call("ListGrants")["grants"]]


def test_add_use_restart_and_remove(daemon, provider, tmp_path):
    (tmp_path / "key").write_bytes(f"\ufeff{KEY}\r\n\r\n".encode())
    added = daemon.llmctl("provider", "add", "up", provider.url, "--key-file", tmp_path / "key", "--model", "extra")
    assert "up/*" in added.stdout and added.stderr == ""
    (tmp_path / "key").unlink()
    daemon.llmctl("alias", "big", "UP/Org/Unlisted:7b")
    daemon.stop()
    daemon.start()

    assert "libcurl" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
    assert daemon.llmctl("run", "big", "Hi").stdout == "Hello.\n"
    assert provider.last["model"] == "Org/Unlisted:7b"
    assert provider.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
    assert visible(daemon, None) == ["up/extra", "up/m", "up/Org/Unlisted:7b"]

    commands = [["provider", "list"], ["provider", "list", "--json"], ["list", "--json"], ["show", "big"], ["alias"]]
    assert all("up" in text and KEY not in text for text in (daemon.llmctl(*words).stdout for words in commands))
    holders = [path for path in daemon.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert [path.stat().st_mode & 0o777 for path in holders] == [0o600]

    daemon.llmctl("provider", "rm", "UP")
    assert KEY.encode() not in holders[0].read_bytes() and granted(daemon) == []
    assert refusal(says_hello, daemon).name == "NotFound"
    provider.add_to(daemon)
    assert refusal(says_hello, daemon, "big").name == "NotFound"


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("", "/v1"),
        ("/", "/v1"),
        ("/v1/", "/v1"),
        ("/v1/chat/completions", "/v1"),
        ("/api", "/api/v1"),
        ("/v1beta/openai/", "/v1beta/openai"),
    ],
)
def test_the_url_is_completed(daemon, provider, given, path):
    daemon.llmctl("provider", "add", "up", provider.url.replace("http", "HTTP") + given)
    assert says_hello(daemon) and provider.requests[0].path == path + "/chat/completions"
    assert "Authorization" not in provider.requests[0].headers


def test_bad_descriptions_are_refused_without_repeating_secrets(daemon, provider, tmp_path):
    (tmp_path / "two").write_text(f"{KEY}\nX-Other: 1")
    (tmp_path / "none").write_text("\n")
    (tmp_path / "good").write_text(KEY)
    host = provider.url.removeprefix("http://")
    for arguments, words in [
        (["up", f"http://ada:{KEY}@{host}"], "password"),
        (["up", f"{provider.url}?key={KEY}"], "--key-file"),
        (["up", host], "http://HOST:PORT"),
        (["up", f"ftp://{host}"], "http://HOST:PORT"),
        (["a/b", provider.url], "'name'"),
        (["*", provider.url], "'name'"),
        (["up", provider.url, "--model", "a*"], "cannot be a model's name"),
        (["up", provider.url, "--key-file", tmp_path / "two"], "one line"),
        (["up", provider.url, "--key-file", tmp_path / "none"], "is empty"),
        (["up", provider.url, "--key-file", KEY], "No such file"),
        (["up", provider.url, "--credential", "../x"], "'credential'"),
        (["up", provider.url, "--credential", "x"], "LoadCredential=x:"),
        (["up", provider.url, "--preset", "other"], "must be one of: compatible, anthropic"),
        (["up", "--preset", "llmd"], "'url' is required"),
        (["up", provider.url, *["--key-file", tmp_path / "good"] * 65], "limit of 64"),
        (["up", provider.url, "--key-file", tmp_path / "good", "--key-file", KEY], "number 2"),
        (["up"], "usage"),
    ]:
        result = daemon.llmctl("provider", "add", *arguments, check=False)
        assert result.returncode == 1 and words in result.stderr and KEY not in result.stderr
    assert daemon.call("ListProviders")["providers"] == granted(daemon) == provider.connections == []


def test_replacing_keeps_grants_and_aliases(daemon, provider):
    provider.add_to(daemon, key="old")
    daemon.llmctl("alias", "big", "up/m")
    assert refusal(provider.add_to, daemon, "UP").name == "Exists"
    daemon.llmctl("provider", "add", "up", provider.url, "--replace", "--key-file", "/dev/stdin", input=KEY)
    assert says_hello(daemon, "big") and provider.requests[0].headers["Authorization"] == f"Bearer {KEY}"


def test_a_key_from_a_credential_is_not_stored(start_daemon, provider, tmp_path):
    (tmp_path / "up.key").write_text(KEY + "\n")
    daemon = start_daemon(env={"CREDENTIALS_DIRECTORY": str(tmp_path)})
    daemon.llmctl("provider", "add", "up", provider.url, "--credential", "up.key")
    assert provider.listings[0].headers["Authorization"] == f"Bearer {KEY}"
    assert KEY.encode() not in (daemon.home / "llmd.db").read_bytes()

    daemon.stop()
    (tmp_path / "up.key").unlink()
    assert "no credential 'up.key'" in refusal(says_hello, daemon.start()).message
    assert provider.requests == []


def test_a_pool_of_files_and_credentials(start_daemon, provider, tmp_path):
    for name in "abc":
        (tmp_path / name).write_text(f"{name}{KEY}\n")
    daemon = start_daemon(env={"CREDENTIALS_DIRECTORY": str(tmp_path)})
    options = ["--key-file", tmp_path / "a", "--credential", "b", "--credential", "c"]
    daemon.llmctl("provider", "add", "up", provider.url, *options)
    assert "3 of 3 ready" in daemon.llmctl("provider", "list").stdout

    daemon.stop()
    (tmp_path / "b").unlink()
    provider.script(failure(401))
    provider.script("Hello.")
    assert says_hello(daemon.start())
    assert [request.headers["Authorization"] for request in provider.requests] == [f"Bearer {n}{KEY}" for n in "ac"]
    shown = daemon.llmctl("provider", "list").stdout
    assert "1 of 3 ready" in shown and "no credential 'b'" in shown
    assert KEY not in shown + daemon.llmctl("provider", "list", "--json").stdout + daemon.log.read_text()
    daemon.stop()
    records = b"".join(path.read_bytes() for path in (daemon.home / "audit").rglob("*") if path.is_file())
    assert b"AddProvider" in records and KEY[3:].encode() not in records


def test_a_record_from_before_presets_still_loads(daemon, provider):
    provider.add_to(daemon)
    daemon.stop()
    record = json.dumps({"name": "up", "url": provider.url + "/v1", "key": KEY})
    with closing(sqlite3.connect(daemon.home / "llmd.db")) as database, database:
        assert database.execute("UPDATE records SET value = ? WHERE kind = 'provider'", [record]).rowcount == 1
    assert says_hello(daemon.start()) and provider.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert daemon.call("ListProviders")["providers"][0]["preset"] == "compatible"


def test_adding_works_while_the_server_is_down(daemon):
    with ScriptedProvider() as gone:
        pass
    assert "does not answer" in daemon.llmctl("provider", "add", "up", gone.url).stderr
    assert refusal(says_hello, daemon).name == "Unavailable" and visible(daemon, None) == []
    with ScriptedProvider(gone.port):
        assert visible(daemon, None) == ["up/m"]


def test_the_list_of_models_is_checked_and_kept(daemon, provider):
    entries = [{"id": "a", "max_model_len": 99}, {"id": "b*"}, {"id": "c\n"}, {"id": "d" * 300}, {"id": 5}, 6]
    provider.models = whole({"data": entries})
    provider.add_to(daemon)
    assert [(m["name"], m["provider"], m["context"]) for m in daemon.call("ListModels")["models"]] == [
        ("up/a", "up", 99)
    ]
    assert len(provider.listings) == 1

    provider.models = failure(401)
    assert "refused llmd's key" in daemon.llmctl("provider", "list").stdout
    assert visible(daemon, None) == ["up/a"]


def test_a_server_that_hangs_holds_up_no_list(daemon, provider):
    provider.models = Hold()
    assert "did not list" in provider.add_to(daemon, models=["x"])["problem"]
    assert visible(daemon, None) == ["up/x"] and says_hello(daemon)


def test_a_local_name_wins_and_outlives_the_provider(daemon, provider, tiny_gguf):
    provider.add_to(daemon)
    daemon.add_model(tiny_gguf, "up/m")
    daemon.llmctl("alias", "mine", "up/m")
    daemon.llmctl("grant", "user", "61101", "up/m")
    assert [model.get("provider") for model in daemon.call("ListModels")["models"]] == [None]
    daemon.llmctl("provider", "rm", "up")
    assert daemon.call("ShowModel", model="mine")["model"]["name"] == "up/m" and granted(daemon) == ["up/m"]


def test_only_an_alias_makes_it_the_default(daemon, provider):
    provider.add_to(daemon)
    assert refusal(daemon.ask, "Hi").name == "NotFound"
    daemon.llmctl("alias", "default", "up/m")
    assert daemon.ask("Hi").text == "Hello."
    assert refusal(daemon.ask, task="embed", input=["a"]).name == "NotFound"


def test_local_operations_say_why_not(daemon, provider):
    provider.add_to(daemon)
    for command in ("unload", "tune", "rm"):
        message = daemon.llmctl(command, "up/m", check=False).stderr
        assert "runs on the provider 'up'" in message and ("provider rm" in message) == (command == "rm")
    assert "called up/MODEL" in daemon.llmctl("grant", "user", "root", "up", check=False).stderr
    daemon.llmctl("load", "up/m")
    daemon.llmctl("alias", "big", "up/m")
    daemon.llmctl("rm", "big")
    assert provider.requests == [] and daemon.call("ListEngines")["engines"] == []


def test_a_running_request_outlives_its_provider(daemon, provider):
    provider.add_to(daemon)
    provider.script("a", hold := Hold(), "b")
    call = daemon.submit(model="up/m", prompt="Hi")
    next(call)
    daemon.llmctl("provider", "rm", "up")
    hold.release()
    assert [reply["event"].get("text") for reply in call] == ["a", "b", None]


@needs_root
def test_everyone_needs_an_explicit_grant(shared_daemon, provider):
    daemon, others = shared_daemon, (None, OWNER, MEMBER, STRANGER)
    provider.respond = lambda request: "Hello."
    for method, parameters in [("AddProvider", {"url": provider.url}), ("RemoveProvider", {})]:
        assert refusal(daemon.call, method, identity=MEMBER, name="up", **parameters).name == "PermissionDenied"
    assert refusal(daemon.call, "ListProviders", identity=MEMBER).name == "PermissionDenied"

    added = json.loads(daemon.llmctl("provider", "add", "up", provider.url, "--json", identity=ADMIN).stdout)
    assert added["grants"] == [{"kind": "user", "name": str(ADMIN.uid), "model": "up/*"}]
    daemon.llmctl("alias", "default", "up/m")
    for pattern in ("*", "*/*", "u?/*", "up*", "*/m"):
        daemon.llmctl("grant", "user", str(STRANGER.uid), pattern)
    for identity in others:
        assert refusal(says_hello, daemon, identity=identity).name == "PermissionDenied"
        assert daemon.call("ShowModel", identity=identity)["model"]["name"] == "m"
        assert "up/m" not in visible(daemon, identity)
    assert provider.requests == [] and says_hello(daemon, identity=ADMIN)

    daemon.llmctl("grant", "group", "llm", "up/m")
    assert says_hello(daemon, identity=MEMBER) and "up/m" in visible(daemon, MEMBER)
    assert refusal(says_hello, daemon, "up/other", identity=MEMBER).name == "PermissionDenied"


def test_a_key_needs_a_grant_too(daemon, provider):
    provider.add_to(daemon)
    web = Web(daemon, unix=True, key=daemon.call("CreateKey", name="app")["secret"])
    assert web.call(CHAT, chat(model="up/m")).status == 403
    daemon.llmctl("grant", "key", "app", "up/*")
    assert web.call(CHAT, chat(model="up/m")).json()["choices"][0]["message"]["content"] == "Hello."
    assert "Authorization" not in provider.requests[0].headers


def test_the_proxy_is_used_but_not_for_loopback(start_daemon, provider):
    with ScriptedProvider() as proxy:
        daemon = start_daemon(env={"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""})
        provider.add_to(daemon)
        daemon.add_provider("named", f"http://localhost:{provider.port}")
        daemon.add_provider("far", "http://far.invalid")
        assert len(provider.listings) == 2
        assert [request.path for request in proxy.listings] == ["http://far.invalid/v1/models"]


def test_certificates_are_checked(start_daemon, tmp_path):
    certificate = Certificate(tmp_path)
    with ScriptedProvider(tls=certificate.context) as provider:
        assert "certificate" in provider.add_to(start_daemon(), key=KEY)["problem"] and provider.listings == []
        daemon = start_daemon(env={"CURL_CA_BUNDLE": str(certificate.path)})
        provider.add_to(daemon)
        provider.script("Hello.")
        assert says_hello(daemon)


def test_a_name_server_that_hangs_does_not_stop_the_daemon(start_daemon, provider, tmp_path):
    source = '#include <unistd.h>\nint getaddrinfo() { write(2, "resolving\\n", 10); for (;;) pause(); }'
    subprocess.run(
        ["cc", "-w", "-shared", "-fPIC", "-xc", "-o", tmp_path / "hang.so", "-"], input=source.encode(), check=True
    )
    asan = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    env = {"LD_PRELOAD": str(tmp_path / "hang.so"), "no_proxy": "*", "ASAN_OPTIONS": asan}
    daemon = start_daemon("[providers]\nconnect_timeout = 1s\n", env=env)

    daemon.call("AddProvider", name="far", url="http://far.invalid")
    wait_for(lambda: "timed out" in daemon.call("ListProviders")["providers"][0]["problem"])
    n_before = daemon.log.read_text().count("resolving")
    call = daemon.submit(model="far/m", prompt="Hi")
    wait_for(lambda: daemon.log.read_text().count("resolving") > n_before)
    call.close()
    assert "problem" not in provider.add_to(daemon)
