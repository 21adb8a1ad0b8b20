"""Who may do what, under real uids. The daemon itself runs as an ordinary user."""

import select
import shutil
import socket
from pathlib import Path

import pytest
from harness import Answer, Identity, letters, needs_root, read_until, refusal, wait_for
from people import ADA, ADMIN, MEMBER, OWNER, RESEARCHER, STRANGER, start_among_people, visible

pytestmark = needs_root

ADMIN_CALLS = {
    "Pull": {"more": True, "source": "a/b"},
    "RemoveModel": {"model": "m"},
    "UnloadModel": {"model": "m"},
    "Tune": {"more": True, "model": "m"},
    "SetAlias": {"alias": "x", "model": "m"},
    "AddGrant": {"grant": {"kind": "user", "name": "61101", "model": "*"}},
    "RemoveGrant": {"grant": {"kind": "user", "name": "61101", "model": "*"}},
}


@pytest.fixture
def daemon(prefix, scratch, tiny_gguf):
    config = "[models]\nthreads = 1\n[limits]\nconnections_per_user = 8\nrequests_per_user = 3\nbytes_per_user = 64K"
    daemon = start_among_people(prefix, scratch, config)
    for name in ("m", "other"):
        daemon.add_model(tiny_gguf, name)
    yield daemon
    daemon.stop()


def may_use(daemon, identity, model="m"):
    result = daemon.llmctl("run", model, "Hi", "--max-tokens", "2", identity=identity, check=False)
    assert result.returncode == 0 or "may not use" in result.stderr, result.stderr
    return result.returncode == 0


def test_a_stranger_is_refused_everything_about_a_model(daemon):
    daemon.call("LoadModel", model="m")
    error = refusal(daemon.ask, "Hi", model="m", identity=STRANGER)
    assert error.name == "PermissionDenied" and "llmctl grant user 61101 m" in error.message
    assert refusal(daemon.ask, "Hi", model="m", task="tokenize", identity=STRANGER).name == "PermissionDenied"
    for method in ("ShowModel", "LoadModel"):
        assert refusal(daemon.call, method, model="m", identity=STRANGER).name == "PermissionDenied"
    assert refusal(daemon.ask, "Hi", identity=STRANGER).name == "NotFound"
    assert visible(daemon, STRANGER) == daemon.call("ListEngines", identity=STRANGER)["engines"] == []


def test_grant_and_revoke(daemon):
    assert not may_use(daemon, ADA)
    daemon.llmctl("grant", "user", "ada", "other")
    assert may_use(daemon, ADA, "other") and not may_use(daemon, ADA) and not may_use(daemon, STRANGER, "other")
    assert visible(daemon, ADA) == ["other"] and daemon.call("ListModels", identity=ADA)["default"] == "other"
    assert daemon.call("ListGrants", identity=STRANGER)["grants"] == []

    daemon.stop()
    assert may_use(daemon.start(), ADA, "other")
    daemon.llmctl("revoke", "user", "ada", "other")
    assert not may_use(daemon, ADA, "other")


def test_grants_to_groups_numbers_and_patterns(daemon):
    daemon.llmctl("grant", "group", "lab", "o*")
    daemon.llmctl("grant", "user", str(STRANGER.uid), "M")
    assert visible(daemon, RESEARCHER) == ["other"] and visible(daemon, STRANGER) == ["m"]
    assert visible(daemon, Identity(RESEARCHER.uid)) == []


def test_moving_an_alias_moves_no_grant(daemon):
    daemon.llmctl("alias", "chat", "m")
    daemon.llmctl("grant", "user", "ada", "chat")
    daemon.llmctl("alias", "chat", "other")
    assert may_use(daemon, ADA, "m") and not may_use(daemon, ADA, "chat")


@pytest.mark.parametrize(
    "arguments, reason",
    [
        (("grant", "user", "nobody-here", "m"), "no user named 'nobody-here'"),
        (("grant", "group", "ada", "m"), "no group named 'ada'"),
        (("grant", "user", "ada", "absent"), "'absent' not found"),
        (("revoke", "user", "ada", "m"), "has no grant"),
    ],
)
def test_a_grant_with_a_typo_is_refused(daemon, arguments, reason):
    result = daemon.llmctl(*arguments, check=False)
    assert result.returncode != 0 and reason in result.stderr


def test_members_use_models_but_do_not_administer(daemon):
    assert may_use(daemon, MEMBER) and visible(daemon, MEMBER) == ["m", "other"]
    for identity in (MEMBER, STRANGER):
        for method, parameters in ADMIN_CALLS.items():
            assert refusal(daemon.call, method, identity=identity, **parameters).name == "PermissionDenied"
    assert "files" not in daemon.call("ShowModel", model="m", identity=MEMBER)
    assert "prompt_tokens" not in daemon.call("ListEngines", identity=MEMBER)["engines"][0]


@pytest.mark.parametrize("identity", [ADMIN, OWNER], ids=["group", "owner"])
def test_admins(daemon, identity):
    daemon.llmctl("grant", "user", "ada", "m", identity=identity)
    assert may_use(daemon, identity) and may_use(daemon, ADA)


def test_the_daemon_imports_a_file_that_only_the_admin_can_read(daemon, tiny_gguf, tmp_path):
    secret = Path(shutil.copy(tiny_gguf, tmp_path / "secret.gguf"))
    secret.chmod(0o600)
    daemon.llmctl("pull", secret)
    assert may_use(daemon, MEMBER, "secret")

    stored = daemon.call("ShowModel", model="secret")["files"][0]
    for path in (stored, daemon.home / "llmd.db"):
        assert "Permission denied" in daemon.run("cat", path, identity=MEMBER, check=False).stderr


def test_users_share_no_cached_prompt(daemon):
    def cached(identity):
        return daemon.ask(letters(1, 300), model="m", max_tokens=1, identity=identity).usage["cached_tokens"]

    assert [cached(MEMBER) > 0, cached(MEMBER) > 150, cached(ADMIN), cached(MEMBER) > 150] == [False, True, 0, True]


def test_one_user_can_use_up_only_their_own_places(daemon):
    unread = [daemon.submit(MEMBER, model="m", prompt="a", ignore_eos=True, logprobs=20) for _ in range(3)]
    for call in unread:
        read_until(call, "started")
    error = refusal(daemon.ask, "Hi", model="m", identity=MEMBER)
    assert error.name == "Busy" and "requests_per_user" in error.message and error.parameters["retry_after"] > 0
    assert Answer(daemon.submit(ADMIN, model="m", prompt="a", max_tokens=2)).usage["output_tokens"] == 2

    for call in unread:
        call.close()
    wait_for(lambda: daemon.engine()["requests"] == 0)
    assert may_use(daemon, MEMBER)


@pytest.mark.parametrize(
    "count, data, setting",
    [(9, b"", b"connections_per_user"), (2, b" " * 40_000, b"bytes_per_user")],
    ids=["idle", "big"],
)
def test_one_user_can_use_up_only_their_own_connections_and_bytes(daemon, count, data, setting):
    with STRANGER.assumed():
        held = [socket.socket(socket.AF_UNIX) for _ in range(count)]
        for connection in held:
            connection.connect(str(daemon.home / "llmd.sock"))
            if data:
                connection.sendall(data)

    (refused,) = wait_for(lambda: select.select(held, [], [], 0)[0])
    assert setting in refused.recv(4096)
    assert may_use(daemon, MEMBER)
    for connection in held:
        connection.close()
