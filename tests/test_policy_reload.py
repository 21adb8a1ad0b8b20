"""Mistakes in rules, and putting a changed configuration in force."""

import json
import os
import pty
import signal
import socket
import threading

import pytest
from harness import Answer, read_until, refusal, user, wait_for
from people import set_policy
from scripted_provider import Hold
from web import CHAT, LISTEN, ONE_THREAD, Web, chat

DENY = "[rule closed]\ndeny = *\n"


@pytest.fixture(scope="module")
def site(start_module_daemon, tiny_gguf):
    daemon = start_module_daemon(ONE_THREAD, arguments=LISTEN)
    daemon.add_model(tiny_gguf)
    return daemon


@pytest.fixture
def daemon(site):
    set_policy(site, "")
    return site


def rules(daemon):
    return [rule["name"] for rule in daemon.call("ListRules")["rules"]]


@pytest.mark.parametrize(
    "line, reason",
    [
        ("denny = *", "[rule] has no setting 'denny'"),
        ("deny = yes", "'deny' takes the names of models, * for all, or label:NAME, not 'yes'"),
        ("only = label: safe", "not 'label:'"),
        ("deny = a, 'up/*'", "no quotes or brackets, not 'up/*'"),
        ('deny = ["a*", "b*"]', "no quotes or brackets"),
        ("deny = a*; b*", "plain commas"),
        ("key = a\uff0cb", "plain commas"),
        ("only =", "'only' has no value"),
        ("user =", "'user' has no value"),
        ("group = ! lab", "a name right after each '!'"),
        ("user = web/ada", "key:NAME/USER, not 'web/ada'"),
        ("user = key:web", "key:NAME/USER"),
        ("executable = curl", "whole paths"),
        ("executable = /bin/a /bin/b", "with commas between"),
        ("executable = /usr/", "names the folder"),
        ("unit = user.slice", "with 'cgroup'"),
        ("cgroup = system.slice", "such as /system.slice"),
        ("sandboxed = flatpak", "must be true or false"),
        ("max_class = priority", "interactive, normal, background"),
        ("time = 9-17", "such as Mon-Fri 09:00-17:30, not '9-17'"),
        ("time = 9:00am-5:00pm", "24-hour times"),
        ("time = Mo-Fr", "not 'Mo-Fr'"),
        ("time = 08:00-24:01", "24-hour times"),
        ("time = 08:00-08:00", "a whole day is 00:00-24:00"),
        ("time = 09:00-17:00 Mon-Fri", "the days before their times"),
        ("time = !", "24-hour times"),
        ("[rule CLOSED]", "there is already a [rule CLOSED]"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_nothing_changes(daemon, line, reason):
    set_policy(daemon, "[rule old]\nweight = 2")
    error = refusal(set_policy, daemon, f"{DENY}[rule new]\n{line}\n")
    assert f"{daemon.home}/conf.d/policy.conf:4: " in error.message and reason in error.message
    assert rules(daemon) == ["old"] and daemon.call("ShowModel")


def test_what_is_probably_a_mistake_is_a_warning(daemon):
    daemon.llmctl("alias", "chat", "m")
    text = "[rule r]\nuser = root, nobody-here, 7\ngroup = !nobody-here\ndeny = m, x*, chat, absent, label:saef\n"
    set_policy(daemon, text + "[model m]\nlabels = safe\n[http]\nheader_size = 8K\nuser_header = X-Who")
    assert [line.rpartition(": ")[2] for line in daemon.llmctl("reload").stderr.splitlines()] == [
        "there is no user named 'nobody-here'",
        "there is no group named 'nobody-here'",
        "'chat' matches nothing, since rules know that model only as 'm'",
        "there is no model named 'absent'",
        "no [model] section gives the label 'saef'",
        "[http] header_size changes only when llmd restarts",
    ]
    assert json.loads(daemon.llmctl("reload", "--json").stdout)["rules"] == 1
    assert "policy.conf:1: [rule r]: there is no user" in daemon.run(daemon.prefix / "bin" / "llmd", "--check").stderr
    assert set_policy(daemon, "") == ["the configuration has no rules any more"]


@pytest.mark.parametrize(
    "text, warning",
    [
        ("[rule r]\nuser = root\nmodel = m", "[rule r]: it has only conditions"),
        ("[rule r]\nuser = root\nkey = c*\ndeny = m", "[rule r]: nobody matches"),
        ("[quota q]\ngroup = root\nkey = *\nconcurrency = 1", "[quota q]: nobody matches"),
        ("[quota q]\nuser = key:web/*\ngroup = !root\nkey = web*\nconcurrency = 1", None),
        ("[rule r]\nuser = root\nkey = !*\ndeny = m", None),
        ("[price n]\ninput = 1\n[price m]\ninput = 1", "[price n]: there is no model named 'n'"),
        ("[price m, n]\ninput = 1", "[price m, n]: a header takes one name"),
        ("[rule r]\ndeny = upp/*", "[rule r]: 'upp/*' matches no provider"),
        ("[rule r]\nkey = !absent\ndeny = m", "[rule r]: there is no key named 'absent'"),
        (f"[quota q]\nkey = llmd-{'0' * 48}\nconcurrency = 1", "[quota q]: 'key' takes the name of a key"),
        ("[model mm]\nlabels = bad\n[rule r]\ndeny = label:bad", "[model mm]: there is no model named 'mm'"),
        ("[model mm]\ncontext = 300", "[model mm]: there is no model named 'mm'"),
        ("[filter f]\ntype = injection", "[filter f]: it applies to nobody"),
        ("[filter f]\ntype = injection\n[rule r]\nfilters = F", None),
    ],
)
def test_a_section_without_effect_is_a_warning(daemon, text, warning):
    assert [f"policy.conf:1: {warning}" in line for line in set_policy(daemon, text)] == [True] * bool(warning)


@pytest.mark.parametrize("name", ["llmd.conf", "conf.d", "conf.d/a.conf"])
def test_a_link_that_leads_nowhere_is_no_empty_policy(start_daemon, name):
    daemon = start_daemon(DENY)
    link = daemon.home / name
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to("not-mounted")
    assert str(link) in refusal(daemon.call, "Reload").message and rules(daemon) == ["closed"]


def test_open_connections_get_the_new_policy(daemon):
    webs = [Web(daemon), Web(daemon, unix=True), Web(daemon, key=daemon.call("CreateKey", name="k")["secret"])]
    connections = [web.connect() for web in webs]
    with socket.socket(socket.AF_UNIX) as native:
        native.connect(str(daemon.home / "llmd.sock"))
        for text, allowed in [("", True), (DENY, False), ("", True)]:
            set_policy(daemon, text)
            statuses = [
                web.call(CHAT, chat(), connection=used).status for web, used in zip(webs, connections, strict=True)
            ]
            assert statuses == [200 if allowed else 403] * 3
            native.sendall(b'{"method": "io.llmd.ListModels"}\0')
            assert bool(json.loads(native.recv(65536)[:-1])["parameters"]["models"]) == allowed
    for connection in connections:
        connection.close()


def test_a_running_request_finishes_under_the_old_policy(daemon, provider):
    provider.add_to(daemon)
    assert set_policy(daemon, "[rule r]\nmodel = up/*\ncache_domain = team\nmax_class = background") == []
    provider.script("Hel", hold := Hold(), "lo")
    call = daemon.submit(model="up/m", messages=[user("Hi")])
    read_until(call, "started")
    set_policy(daemon, DENY)
    assert refusal(daemon.ask, "Hi", model="up/m").name == "PermissionDenied"
    hold.release()
    assert Answer(call).text == "Hello"
    daemon.call("RemoveProvider", name="up")


def test_no_request_sees_half_a_policy(daemon):
    """Each policy allows `m`, but the rule of one with the labels of the other does not."""
    policies = [f"[rule r]\nonly = label:v{n}\nweight = {n}\n[model m]\nlabels = v{n}\n" for n in (2, 3)]
    set_policy(daemon, policies[0])
    reloader = threading.Thread(target=lambda: [set_policy(daemon, policies[i % 2]) for i in range(40)])
    reloader.start()
    while reloader.is_alive():
        assert daemon.ask("Hi", model="m", max_tokens=1).usage["output_tokens"] == 1
        reply = daemon.call("ExplainPolicy", model="m")
        assert reply["labels"] == [f"v{reply['terms']['weight']:g}"]
    assert daemon.call("ExplainPolicy", model="m")["labels"] == ["v3"]

    assert [next(call)["rules"] for call in [daemon.open("Reload") for _ in range(10)]] == [1] * 10


def test_limits_change_at_once_and_a_models_settings_with_its_next_start(daemon):
    daemon.call("LoadModel")
    warnings = set_policy(daemon, "[limits]\nrequest_size = 1K\n[model m]\ncontext = 300\n[http]\nhosts = a.example")
    assert warnings == ["'m' keeps its old settings until it is unloaded"]
    assert "request_size" in Web(daemon).call(CHAT, chat("x" * 2000)).error(413)["message"]
    assert refusal(daemon.ask, "x" * 2000).name == "TooLarge"
    assert Web(daemon).call("/v1/models", headers={"Host": "a.example"}).status == 200

    assert daemon.engine()["context"] == daemon.call("ShowModel")["model"]["context"] == 4096
    daemon.call("UnloadModel", model="m")
    assert daemon.call("LoadModel")["model"]["context"] == daemon.engine()["context"] == 300
    daemon.call("UnloadModel", model="m")


def test_sighup_reloads(start_daemon):
    daemon = start_daemon(prelude='exec setsid "$@"')
    (daemon.home / "llmd.conf").write_text(DENY)
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: rules(daemon) == ["closed"])

    (daemon.home / "llmd.conf").write_text("[rule new]\n\nweight = heavy")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "the old configuration stays" in daemon.log.read_text())
    assert "llmd.conf:3: 'weight' must be a number" in daemon.log.read_text() and rules(daemon) == ["closed"]


@pytest.mark.parametrize("nohup", [False, True])
def test_in_a_terminal_sighup_reloads_and_closing_it_stops(start_daemon, nohup):
    ours, theirs = pty.openpty()
    launcher = "nohup" if nohup else "env --default-signal=HUP"
    daemon = start_daemon(prelude=f'exec setsid --ctty {launcher} "$@" <{os.ttyname(theirs)} >/dev/null')
    os.close(theirs)
    (daemon.home / "llmd.conf").write_text(DENY)
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: rules(daemon) == ["closed"])

    (daemon.home / "llmd.conf").write_text("")
    os.close(ours)
    if nohup:
        wait_for(lambda: rules(daemon) == [])
    else:
        assert daemon.process.wait(60) == 0 and not (daemon.home / "llmd.sock").exists()
