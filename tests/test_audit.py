"""What the audit log records, and who can read it."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing

import pytest
from auditing import files, on_disk, records, verify
from harness import Identity, needs_root, read_until, refusal, user, wait_for
from scripted_provider import Hold, failure, reasoning, tool_call, usage
from web import CHAT, LISTEN, Web, chat, stalled

ANA, BEN = Identity(61001), Identity(61002)
BAD_KEY = "llmd-" + "ab" * 24


@pytest.fixture
def start(start_daemon, provider):
    def started(config="", **options):
        daemon = start_daemon("[audit]\nseal_interval = 1d\n" + config, **options)
        provider.respond = lambda request: "Hello."
        provider.add_to(daemon)
        return daemon

    return started


def whole_log(daemon):
    records(daemon)
    return b"".join(path.read_bytes() for path in files(daemon.home)).decode("ascii")


def digest(daemon, text):
    return daemon.call("DigestText", text=text)["digest"]


def listed(daemon, *arguments, **options):
    return json.loads(daemon.llmctl("audit", "--json", *arguments, **options).stdout)


def test_a_request_has_a_start_and_an_end(start, provider):
    daemon = start()
    daemon.call("SetAlias", alias="big", model="up/m")
    hold = Hold()
    provider.script(hold, reasoning("Hm."), "Sea", "weed", tool_call("get", '{"a"', ": 1}"), usage(11, 7, 3, 2))
    messages = [{"role": "system", "content": "Be terse."}, user("Name a plant.")]
    call = daemon.submit(model="big", messages=messages, tools=[{"name": "get"}], project="kelp")
    assert hold.reached.wait(60)
    # The provider has the prompt, so the file has the record, without anyone having asked for it.
    assert on_disk(daemon.home)[-1]["kind"] == "start"
    hold.release()
    request_id = next(call)["event"]["id"]
    list(call)

    first, last = records(daemon, id=request_id)
    shared = {"uid": os.getuid(), "pid": os.getpid(), "program": os.path.realpath(sys.executable), "project": "kelp"}
    shared |= {"task": "generate", "model": "up/m", "asked_model": "big", "v": 1}
    assert first.items() >= (shared | {"kind": "start"}).items() and first["notes"]["rule"].startswith("grant user")
    counts = {"prompt_tokens": 11, "output_tokens": 7, "cached_tokens": 3, "reasoning_tokens": 2}
    assert last.items() >= (shared | counts | {"kind": "end", "outcome": "tool_calls"}).items()
    texts = {"prompt": "Name a plant.", "request": "get\nBe terse.\nName a plant."}
    assert first["digests"] == {name: digest(daemon, text) for name, text in texts.items()}
    texts = {"answer": "Seaweed", "reasoning": "Hm.", "tool_calls": 'get\n{"a": 1}'}
    assert last["digests"] == {name: digest(daemon, text) for name, text in texts.items()}
    assert not any(word in whole_log(daemon) for word in ["plant", "terse", "Seaweed", "Hm."])

    printed = daemon.llmctl("audit", "digest", input="Name a plant.\r\n").stdout.strip()
    assert listed(daemon, "--digest", printed) == [first]
    assert digest(start(), "Name a plant.") != printed


def test_content_is_kept_only_by_rule_and_stays_text(start, provider):
    daemon = start("[rule kept]\nkey = kept\naudit_content = yes\n", arguments=LISTEN)
    nasty = 'a\n{"v":1,"seq":9}\r\x1b[2J\x7f\x9b\u2028\u202e中'
    for name in ["kept", "other"]:
        key = daemon.call("CreateKey", name=name, models=["up/*"], delegate=True)["secret"]
        provider.script(failure(400, f"cannot read '{name} prompt'"))
        provider.script(f"{name} answer {nasty}")
        for status in [400, 200]:
            body = chat(f"{name} prompt {nasty}", model="up/m", user="eve\u202e model=x")
            assert Web(daemon, key=key).call(CHAT, body).status == status

    _, failed, began, ended = records(daemon, user="key:kept")
    assert began["content"]["messages"] == [user(f"kept prompt {nasty}")]
    assert ended["content"] == {"answer": f"kept answer {nasty}"} and ended["end_user"] == "eve\u202e model=x"
    assert failed["outcome"] == "error" and "kept prompt" in failed["message"]
    assert records(daemon, "end", user="key:other")[0]["error"] == "InvalidRequest"
    refusal(daemon.ask, "Hi", model=nasty)

    log = whole_log(daemon)
    assert "other prompt" not in log and "other answer" not in log
    printed = daemon.llmctl("audit").stdout
    for text in [log, printed]:
        assert len(text.splitlines()) == len(on_disk(daemon.home)) and text.replace("\n", "").isprintable()
    assert '"key:kept/eve\ufffd model=x"' in printed and verify(daemon)["ok"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_request_whose_client_has_gone_has_one_cancelled_record(start_tiny, provider, stream):
    daemon = start_tiny()
    web = Web(daemon, unix=True)
    with stalled(daemon):
        with closing(web.send(CHAT, chat(max_tokens=4000, ignore_eos=True, stream=stream))):
            wait_for(lambda: daemon.engine()["requests"] == 1)
        # A new connection takes the daemon several turns, so by its reply it has seen the other one close.
        daemon.call("GetStatus")
    wait_for(lambda: len(records(daemon, "end")) == 2)

    provider.add_to(daemon)
    for n_ends, steps in enumerate([[Hold()], ["Some words", Hold()]], 3):
        provider.script(*steps)
        with closing(web.send(CHAT, chat(model="up/m", stream=stream))):
            assert steps[-1].reached.wait(60)
        wait_for(lambda n=n_ends: len(records(daemon, "end")) == n)

    ends = records(daemon, "end")[1:]
    assert [record["outcome"] for record in ends] == ["cancelled"] * 3 and whole_log(daemon).count("cancelled") == 3
    assert [len(records(daemon, "start", id=record["id"])) for record in ends] == [0, 1, 1]


def test_what_a_cancelled_request_had_done_is_counted(start, provider):
    daemon = start()
    provider.script("Some words", Hold())
    with closing(daemon.submit(model="up/m", prompt="Keep going.")) as call:
        read_until(call, "text")
    [end] = wait_for(lambda: records(daemon, "end"))
    assert end["outcome"] == "cancelled" and end["prompt_tokens"] > 0 and end["output_tokens"] > 0
    assert end["digests"] == {"answer": digest(daemon, "Some words")}


def test_a_local_model_and_its_other_tasks(start_tiny):
    daemon = start_tiny()
    answer = daemon.ask("Hi", max_tokens=5, ignore_eos=True)
    daemon.ask(task="tokenize", input=["fern", "moss"])
    first, last, began, ended = records(daemon, model="m")
    assert first["prompt_tokens"] == last["prompt_tokens"] == answer.usage["prompt_tokens"]
    assert (last["outcome"], last["output_tokens"]) == ("length", 5)
    assert last["digests"]["answer"] == digest(daemon, answer.text)
    assert began["digests"] == {"prompt": digest(daemon, "fern\nmoss")} and ended["task"] == "tokenize"


@needs_root
def test_refusals(start):
    daemon = start("[limits]\nrequest_size = 2K\n", arguments=LISTEN)
    refusal(daemon.ask, "Let me in.", model="up/m", identity=ANA)
    refusal(daemon.call, "ShowModel", model="up/m", identity=ANA)
    refusal(daemon.call, "AddProvider", name="x", url="http://127.0.0.1:1", key="hunter2hunter2", identity=ANA)
    refusal(daemon.call, "ListKeys", identity=ANA)
    web = Web(daemon, identity=ANA)
    reply = web.call(CHAT, chat(), {"x-api-key": BAD_KEY})
    assert web.call(CHAT, chat(), {"Origin": "https://example.org"}).status == 403
    assert web.call("/api/pull", {"model": "o/r", "stream": False}).status == 403
    refusal(daemon.ask, "x" * 4000, model="up/m", identity=ANA)

    found = records(daemon, "refusal")
    assert [(r["uid"], r["error"], r.get("action") or r.get("route") or r.get("model")) for r in found] == [
        (ANA.uid, "PermissionDenied", "up/m"),
        (ANA.uid, "PermissionDenied", "ShowModel"),
        (ANA.uid, "PermissionDenied", "AddProvider"),
        (ANA.uid, "PermissionDenied", "ListKeys"),
        (ANA.uid, "Unauthenticated", CHAT),
        (ANA.uid, "PermissionDenied", CHAT),
        (ANA.uid, "PermissionDenied", "Pull"),
        (ANA.uid, "TooLarge", None),
    ]
    assert found[0]["digests"] == {"prompt": digest(daemon, "Let me in.")} and "may not use" in found[0]["message"]
    assert found[4]["id"] == reply.headers["x-request-id"] and found[4]["address"].startswith("127.0.0.1:")
    assert BAD_KEY not in whole_log(daemon) and "hunter2" not in whole_log(daemon) and not records(daemon, "start")


def test_what_filters_and_quotas_decided(start, provider):
    daemon = start("[rule all]\nfilters = redact\n[quota one]\nrequests_per_minute = 1\n")
    daemon.ask("Write to ana@example.org.", model="up/m")
    # The allowance fills again with time.
    error = refusal(lambda: [daemon.ask("Again.", model="up/m") for _ in range(100)])
    first, [refused] = records(daemon, "start")[0], records(daemon, "refusal")
    texts = {"prompt": "Write to ana@example.org.", "sent": provider.requests[0].body["messages"][0]["content"]}
    assert first["digests"] == {name: digest(daemon, text) for name, text in texts.items()}
    assert first["notes"]["filters"][0]["verdict"] == "rewrite" and "ana@" not in whole_log(daemon)
    assert (refused["error"], refused["message"], refused["notes"]["quota"]) == ("QuotaExceeded", error.message, "one")


def test_a_flood_of_refusals_is_counted(start):
    limits = "[audit]\nanonymous_refusals_per_hour = 3\nrefusals_per_hour = 2\n"
    daemon = start(limits + "[http]\nloopback_identity = no\n", arguments=LISTEN)
    web = Web(daemon, key=BAD_KEY)
    assert {web.call(CHAT, chat()).status for _ in range(40)} == {401}
    key = daemon.call("CreateKey", name="front", delegate=True)["secret"]
    assert {Web(daemon, key=key).call(CHAT, chat(model="up/m", user=str(n))).status for n in range(10)} == {403}
    refusal(daemon.ask, "Hi", model="absent")

    assert [r.get("key") or r.get("uid") for r in records(daemon, "refusal")] == [None] * 3 + ["front"] * 2 + [
        os.getuid()
    ]
    omitted = records(daemon, "omitted")
    assert sum(record["count"] for record in omitted) == 45
    assert sum(record["accounts"].get("key:front", 0) for record in omitted) == 8
    assert sum(record["errors"].get("Unauthenticated", 0) for record in omitted) == 37


def test_refused_content_counts_by_its_size(start):
    daemon = start("refusals_per_hour = 12\n[rule all]\naudit_content = yes\n[rule no]\ndeny = up/*\n")
    # The first takes 18 KB once it is escaped. The third would fit, but for the second.
    prompts = ["\x01" * 3000, "x" * 7000, "y" * 7000, "Hi"]
    for prompt in prompts:
        assert refusal(daemon.ask, model="up/m", prompt=prompt).name == "PermissionDenied"
    found = records(daemon, "refusal")
    assert [record.get("content", {}).get("prompt") for record in found] == [None, prompts[1], None, "Hi"]
    assert [record.get("content_omitted") for record in found] == [True, None, True, None]


def test_an_admins_actions_are_recorded_without_their_secrets(start, provider):
    daemon = start()
    secret = daemon.call("CreateKey", name="ci", models=["up/*"], expires_in=60)["secret"]
    provider.add_to(daemon, "second", key="hunter2-1")
    refusal(daemon.call, "RevokeKey", name=secret)
    refusal(
        daemon.call, "AddProvider", name="x", url="http://me:hunter2/2@127.0.0.1:1/v1?key=hunter2-3", apiKey="hunter2"
    )
    hub = {"token": "hunter2-4", "proxy": "me:hunter2-5@127.0.0.1:1", "endpoint": "http://hunter2-6@127.0.0.1:1"}
    refusal(list, daemon.open("Pull", more=True, source="not a name", hub=hub, files=["f" * 50] * 5000))
    refusal(daemon.call, "SetAlias", alias="sk-hunter2hunter2hunter2", model="m" * 5000)
    refusal(daemon.call, "RemoveProvider", name="http://127.0.0.1/v1,http://me:hunter2-7@127.0.0.1:2")
    daemon.call("ListKeys")
    daemon.call("Reload")

    began, ended = records(daemon, "admin")[1:], records(daemon, "admin_end")[1:]
    assert [record["id"] for record in began] == [record["id"] for record in ended]
    assert [(record["action"], record["outcome"]) for record in ended] == [
        ("CreateKey", "done"),
        ("AddProvider", "done"),
        *((action, "error") for action in ["RevokeKey", "AddProvider", "Pull", "SetAlias", "RemoveProvider"]),
        ("Reload", "done"),
    ]
    assert (
        began[0]["parameters"] == {"name": "ci", "models": ["up/*"], "expires_in": 60}
        and began[0]["uid"] == os.getuid()
    )
    assert began[1]["parameters"] == {"name": "second", "url": provider.url, "key": "[hidden]"}
    assert began[3]["parameters"]["url"] == "http://[hidden]@127.0.0.1:1/v1?[hidden]"
    assert began[4]["parameters"]["source"] == "not a name" and began[4]["parameters"]["files"][-1].endswith(" more]")
    assert began[5]["parameters"] == {"alias": "[hidden]", "model": "[5000 bytes]"}
    assert "hunter2" not in whole_log(daemon) and secret not in whole_log(daemon)


def test_a_reload_by_signal_is_recorded_and_reaches_the_log_itself(start):
    daemon = start()
    for n_reloads, config in enumerate(["[audit]\nfile_size = big\n", "[audit]\nseal_records = 1\n"], 1):
        (daemon.home / "llmd.conf").write_text(config)
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda n=n_reloads: len(records(daemon, "admin_end")) == 1 + n)
    assert [record["parameters"] for record in records(daemon, "admin")[1:]] == [{"signal": "SIGHUP"}] * 2
    failed, done = records(daemon, "admin_end")[1:]
    assert "llmd.conf:2" in failed["message"] and done["outcome"] == "done"
    wait_for(lambda: records(daemon, last=1)[0].get("reason") == "count")


@needs_root
def test_users_see_only_their_own_records(start):
    daemon = start("[rule all]\naudit_content = yes\n")
    for identity in [ANA, BEN]:
        daemon.llmctl("grant", "user", str(identity.uid), "up/*")
        daemon.llmctl("run", "up/m", f'"account":"uid:{ANA.uid}"', identity=identity)

    assert [(r["kind"], r["uid"]) for r in listed(daemon, identity=ANA)] == [("start", ANA.uid), ("end", ANA.uid)]
    assert listed(daemon, "--user", str(BEN.uid), identity=ANA) == []
    assert len(listed(daemon, "--user", str(BEN.uid))) == 2
    assert [record["uid"] for record in listed(daemon, "--last", "1", identity=ANA)] == [ANA.uid]
    for words in [["verify"], ["checkpoint"], ["rotate"], ["prune", "--until", "now"], ["digest", "x"]]:
        assert "only admins may" in daemon.llmctl("audit", *words, identity=ANA, check=False).stderr

    for path in [files(daemon.home)[0], daemon.home / "audit.key", daemon.home / "audit.head"]:
        assert "Permission denied" in daemon.run("cat", path, identity=ANA, check=False).stderr
    daemon.stop()
    assert "Permission denied" in daemon.llmctl("audit", identity=ANA, check=False).stderr


@needs_root
def test_a_sandbox_does_not_see_what_its_user_did_outside(start):
    daemon = start()
    daemon.llmctl("grant", "user", str(ANA.uid), "up/*")
    daemon.llmctl("run", "up/m", "Outside.", identity=ANA)
    become = ["unshare", "--pid", "--fork", "--mount-proc", "--net", "setpriv", f"--reuid={ANA.uid}", "--clear-groups"]
    if daemon.run(*become, f"--regid={ANA.uid}", "true", check=False).returncode:
        pytest.skip("needs namespaces")
    script = '"$0" run up/m Inside. >&2 && "$0" audit --json'
    inside = daemon.run(*become, f"--regid={ANA.uid}", "sh", "-c", script, daemon.prefix / "bin" / "llmctl")
    everything = listed(daemon, identity=ANA)
    assert ["sandbox" in record for record in everything] == [False, False, True, True]
    assert json.loads(inside.stdout) == everything[2:]


@needs_root
def test_one_user_cannot_take_all_the_reading(start):
    daemon = start("readers_per_user = 1\n")
    refusal(daemon.call, "ListKeys", identity=ANA)
    with closing(daemon.open("ReadAudit", more=True, identity=ANA, follow=True)) as follower:
        assert [record["action"] for record in next(follower)["records"]] == ["ListKeys"]
        assert "readers_per_user" in refusal(records, daemon, identity=ANA).message
        assert next(follower)["records"][0]["error"] == "Busy" and records(daemon, identity=BEN) == []
    wait_for(lambda: daemon.llmctl("audit", identity=ANA, check=False).returncode == 0)


def test_a_request_at_the_limits_can_be_listed(start):
    daemon = start("[rule all]\naudit_content = yes\n")
    deep = json.loads("[" * 122 + "1.7976931348623157e308" + "]" * 122)
    daemon.ask("Hi", model="up/m", tools=[{"name": "t", "parameters": {"default": deep}}])
    assert "1.797" in str(listed(daemon, "--kind", "start")[0]["content"])


def test_queries(start):
    daemon = start("[audit]\nfile_size = 100K\n[rule all]\naudit_content = yes\n")
    # Some records are longer than the window in which the last ones are looked for, and there are several files.
    for n in range(12):
        daemon.ask("x" * (70000 if n % 3 == 0 else 5), model=f"up/m{n % 2}")
    completion = Web(daemon, unix=True).call(CHAT, chat(model="up/web")).json()
    daemon.llmctl("audit", "rotate")
    everything = on_disk(daemon.home)
    ends = [record for record in everything if record["kind"] == "end"]
    assert len(files(daemon.home)) > 2

    for n in [0, 1, 2, 7, 20, len(everything), 1000]:
        assert records(daemon, last=n) == everything[max(len(everything) - n, 0) :]
    for running in [True, False]:
        assert listed(daemon) == everything
        assert listed(daemon, "--kind", "end", "-m", "UP/?1", "-n", "4") == ends[1:12:2][-4:]
        assert listed(daemon, "--kind", "end", "--since", ends[3]["time"], "--until", ends[5]["time"]) == ends[3:6]
        assert [record["kind"] for record in listed(daemon, "--id", completion["id"])] == ["start", "end"]
        if running:
            assert listed(daemon, "--since", "2001-02-03 04:05") == listed(daemon, "--since", "4w") == everything
            assert listed(daemon, "--until", "2001-02-03") == [] and listed(daemon, "--until", "today") == everything
            day = ends[0]["time"][:10]
            assert ends[0] in listed(daemon, "--since", day, "--until", day, env={"TZ": "UTC"})
            daemon.stop()
            everything = on_disk(daemon.home)
    assert listed(daemon, "list", daemon.home / "audit") == everything

    for words, reason in [
        (["--since", "soon"], "--since takes a time"),
        (["--kind", "ends"], "the kinds are start, end"),
        (["-n", "few"], "--last takes a number"),
        (["verify", "--user", "x"], "has no option --user"),
        (["check"], "has no action 'check'"),
        (["prune"], "--until"),
        (["prune", "--until", "6M"], "minutes, not months"),
        (["verify", daemon.home / "absent"], "No such file"),
        (["list", daemon.prefix], "holds no audit log"),
        (["follow"], "llmd is not running"),
    ]:
        result = daemon.llmctl("audit", *words, check=False)
        assert result.returncode == 1 and reason in result.stderr and result.stdout == ""


def test_following_goes_on_across_files(start):
    daemon = start("[audit]\nfile_size = 4K\n")
    daemon.ask("Hi", model="up/before")
    command = [daemon.prefix / "bin" / "llmctl", "audit", "follow", "--json", "--kind", "end"]
    with subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["model"] == "up/before"
            for n in range(12):
                daemon.ask("Hi", model=f"up/{n}")
            assert [json.loads(follower.stdout.readline())["model"] for _ in range(12)] == [
                f"up/{n}" for n in range(12)
            ]
        finally:
            daemon.stop()
        assert b"llmd is stopping" in follower.stderr.read() and len(files(daemon.home)) > 2


def test_the_journal_gets_every_record_but_no_content(start, scratch):
    path = scratch / f"journal-{os.getpid()}"
    daemon = start(f"[audit]\njournal = yes\njournal_socket = {path}\n[rule all]\naudit_content = yes\n")
    # Nobody listens yet, and later more is sent at once than a socket holds.
    for _ in range(15):
        daemon.ask("My diary.", model="up/m")
    expected = [{name: value for name, value in r.items() if name != "content"} for r in records(daemon)]

    def receive():
        entry = dict(line.split("=", 1) for line in journal.recv(65536).decode().removesuffix("\n").split("\n"))
        record = json.loads(entry.pop("MESSAGE"))
        fields = {"SYSLOG_IDENTIFIER": "llmd-audit", "PRIORITY": "6", "LLMD_AUDIT_KIND": record["kind"]}
        assert entry.pop("LLMD_REQUEST_ID", None) == record.get("id")
        assert entry == fields | {"LLMD_AUDIT_SEQ": str(record["seq"])}
        return record

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        journal.bind(str(path))
        journal.settimeout(60)
        assert [receive() for _ in expected] == expected
        daemon.stop()
        rest = on_disk(daemon.home)[len(expected) :]
        assert [receive() for _ in rest] == rest and rest[-1]["reason"] == "stop"
    assert "diary" in files(daemon.home)[0].read_text()
