"""The console's entry, over plain HTTP: links, sessions, whose rights they have, and what may be called."""

import json
import re

import pytest
from auditing import records
from consoles import Console, replies
from harness import ROOT, CallError, needs_root, refusal, user, wait_for
from loopback import Certificate
from people import ADA, ADMIN, GRACE, LAB, MEMBER, STRANGER, USERS, running_site, set_policy
from scripted_provider import Hold
from web import LISTEN, Web

# A sample could end before its first output.
QUESTION = {"model": "m", "messages": [user("Hello")], "max_tokens": 2, "temperature": 0}


@pytest.fixture(scope="module")
def running(prefix, scratch, tiny_gguf):
    with running_site(prefix, scratch, tiny_gguf) as daemon:
        yield daemon


@pytest.fixture
def site(running):
    set_policy(running, "")
    return running


@pytest.fixture(scope="module")
def portless(start_module_daemon):
    daemon = start_module_daemon()
    # If the tests run under sudo, llmctl would make its links for that user's browser.
    daemon.env.pop("SUDO_UID", None)
    return daemon


@pytest.fixture
def daemon(portless):
    set_policy(portless, "")
    portless.call("CloseConsole")
    return portless


def test_a_link_signs_in_once_and_is_no_session(daemon):
    console = Console(daemon, url=daemon.llmctl("console").stdout.strip())
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/console/#link=[0-9a-f]{64}", console.url)
    assert console.post("api/GetStatus", console.link).status == 401
    assert console.sign_in().call("GetStatus")["caller"]["admin"]

    for token in (console.link, console.session, "", "0" * 64):
        error = console.post("sign-in", token).json(401)
        assert error["error"] == "io.llmd.Unauthenticated" and "llmctl console" in error["parameters"]["message"]
    assert console.is_signed_in()
    assert records(daemon, "refusal")[-1]["route"] == "/console/sign-in"
    stored = b"".join(path.read_bytes() for path in [daemon.log, *daemon.home.glob("audit/*.jsonl")])
    assert console.link.encode() not in stored and console.session.encode() not in stored


def test_neither_a_key_nor_the_kernel_signs_in_and_a_session_is_no_key(start_daemon):
    daemon = start_daemon("[http]\nloopback_identity = no\n", arguments=LISTEN)
    console, key = Console(daemon).sign_in(), daemon.call("CreateKey", name="k")["secret"]
    assert console.web.netloc == Web(daemon).netloc
    assert console.post("api/GetStatus", key).status == 401
    assert Web(daemon, unix=True).call("/console/api/GetStatus", {}).status == 401
    assert Web(daemon, key=console.session).call("/v1/models").status == 401


def test_without_a_port_one_is_opened_for_nothing_else(daemon):
    web = Console(daemon).web
    assert web.netloc == Console(daemon).web.netloc and "listen" not in daemon.call("GetStatus")
    assert web.call("/console/").status == 200
    assert [web.call(path).status for path in ("/", "/health", "/v1/models", "/metrics", "/api/tags")] == [404] * 5
    assert web.call("/v1/chat/completions", QUESTION).status == 404


def test_a_port_with_tls_is_not_used(start_daemon, tmp_path):
    daemon = start_daemon(Certificate(tmp_path).settings, arguments=LISTEN)
    assert Console(daemon).sign_in().web.netloc != Web(daemon).netloc


def test_the_files_are_served_as_they_are_with_strict_headers(daemon):
    console = Console(daemon).sign_in()
    types = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
    files = {f"/console/{path.name}": path for path in (ROOT / "web").iterdir() if path.suffix in types}
    answers = [console.post("api/GetStatus", console.session), console.post("api/GetStatus", "wrong")]
    for url, path in (files | dict.fromkeys(["/console", "/console/"], ROOT / "web" / "index.html")).items():
        answers.append(console.web.call(url))
        assert (answers[-1].text, answers[-1].headers.get_content_type()) == (path.read_text(), types[path.suffix])

    for headers in (answer.headers for answer in answers):
        policy = set(headers["Content-Security-Policy"].split("; "))
        assert {"default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} < policy
        assert {rule.split(" ", 1)[1] for rule in policy} == {"'none'", "'self'", "'script'"}
        assert (headers["X-Content-Type-Options"], headers["Referrer-Policy"]) == ("nosniff", "no-referrer")
        assert "Set-Cookie" not in headers and headers["Cache-Control"] == "no-store"
    for path in ("meson.build", "../llmd.conf", "%2e%2e/llmd.conf", "api/GetStatus"):
        assert console.web.call(f"/console/{path}").status == 404


@pytest.mark.parametrize(
    "headers", [{"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "rebound.example"}]
)
def test_other_pages_are_kept_out_even_with_a_token(daemon, headers):
    console = Console(daemon)
    assert console.web.call("/console/", headers=headers).status == 403
    assert console.post("sign-in", console.link, headers=headers).status == 403
    assert console.post("api/GetStatus", console.sign_in().session, headers=headers).status == 403


def test_only_what_the_pages_need_can_be_called(daemon, tiny_gguf):
    console = Console(daemon).sign_in()
    methods = re.findall(r"^method (\w+)", (ROOT / "src/protocol/io.llmd.varlink").read_text(), re.MULTILINE)
    scripts = "".join(path.read_text() for path in (ROOT / "web").glob("*.js"))
    offered = {name for name in [*methods, "", "Nothing"] if refusal(console.call, name, odd=1).name != "Failed"}
    assert offered == {name for name in methods if f'"{name}"' in scripts}
    assert not offered & {"OpenConsole", "AddProvider", "SealModel", "Reload", "PruneAudit"}

    for extra in ({"in_place": True}, {"files": ["a.gguf"]}, {"hub": {}}):
        error = refusal(console.call, "Pull", source=str(tiny_gguf), **extra)
        assert error.message == f"in the console, Pull takes no '{next(iter(extra))}'; use llmctl"
    for path in (str(tiny_gguf), f"file://{tiny_gguf}"):
        assert refusal(console.call, "Pull", source=path).name == "InvalidRequest"
    assert [model for model in console.call("ListModels")["models"] if "size" in model] == []
    assert console.post("api/ListModels", console.session, b"[").status == 400


def test_signing_out(daemon):
    first, second, third = (Console(daemon).sign_in() for _ in range(3))
    unused = Console(daemon)
    first.post("sign-out", first.session).json()
    assert [console.is_signed_in() for console in (first, second, third)] == [False, True, True]
    assert daemon.llmctl("console", "--sign-out").stdout == "Ended 2 sessions and 1 unused link.\n"
    assert not second.is_signed_in() and unused.post("sign-in", unused.link).status == 401
    assert json.loads(daemon.llmctl("console", "--sign-out", "--json").stdout) == {"links": 0, "sessions": 0}


@pytest.mark.parametrize("how", ["hang up", "sign out"])
def test_a_stream_ends_with_its_browser_or_its_session(daemon, provider, how):
    provider.add_to(daemon, replace=True)
    provider.script("Hel", "lo ", Hold())
    console = Console(daemon).sign_in()
    stream = replies(console.send("Submit", request={"model": "up/m", "messages": [user("Hi")]}))
    assert next(stream)["event"]["type"] == "started" and next(stream)["event"]["type"] == "text"
    if how == "hang up":
        stream.close()
    else:
        daemon.call("CloseConsole")
        assert refusal(list, stream).name == "Unauthenticated"
    assert provider.requests[0].hung_up.wait(60)


def test_a_session_that_ends_during_a_body_does_nothing(daemon):
    console, body = Console(daemon).sign_in(), b'{"name": "late"}'
    with console.web.socket() as sock:
        head = f"Authorization: Bearer {console.session}\r\nExpect: 100-continue\r\nContent-Length: {len(body)}"
        sock.sendall(f"POST /console/api/CreateKey HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode())
        lines = sock.makefile("rb")
        assert b" 100 " in lines.readline() and lines.readline() == b"\r\n"
        daemon.call("CloseConsole")
        sock.sendall(body)
        assert b" 401 " in lines.readline()
    assert daemon.call("ListKeys")["keys"] == []


def test_at_the_limit_links_give_way_first_and_then_the_idlest_session(daemon):
    set_policy(daemon, "[console]\nsessions_per_user = 2\n")
    first, unused = Console(daemon).sign_in(), Console(daemon)
    second = Console(daemon).sign_in()
    assert unused.post("sign-in", unused.link).status == 401 and first.is_signed_in()
    third = Console(daemon).sign_in()
    assert [console.is_signed_in() for console in (first, second, third)] == [True, False, True]

    set_policy(daemon, "[console]\nsessions_per_user = 0\n")
    assert not first.is_signed_in()
    assert "turned off" in daemon.llmctl("console", check=False).stderr


def test_a_link_expires(daemon):
    set_policy(daemon, "[console]\nlink_time = 1\n")
    reply = json.loads(daemon.llmctl("console", "--json", "--browser-user", "61234").stdout)
    console = Console(daemon, url=reply["url"])
    # As long as it lives, it is refused for another reason, and not used up.
    wait_for(lambda: console.post("sign-in", console.link).status == 401)
    assert reply["expires_in"] == 1


def test_a_session_expires_even_while_it_is_in_use(daemon):
    set_policy(daemon, "[console]\ncheck_interval = 1\n")
    console = Console(daemon).sign_in()
    following = replies(console.send("ReadAudit", last=1, follow=True))
    next(following)
    set_policy(daemon, "[console]\nsession_time = 1\n")
    assert refusal(list, following).name == "Unauthenticated" and not console.is_signed_in()


@needs_root
def test_a_link_works_only_for_its_own_browser(site):
    def tried_by(identity, console):
        return Console(site, identity, url=console.url).post("sign-in", console.link).status

    own = Console(site, GRACE)
    assert [tried_by(identity, own) for identity in (STRANGER, None)] == [403, 403]
    assert records(site, "refusal")[-1]["uid"] == 0
    assert Console(site, STRANGER, url=own.url).post("api/GetStatus", own.sign_in().session).status == 403

    def link(*options, identity=None, **env):
        return Console(site, url=site.llmctl("console", *options, identity=identity, env=env).stdout.strip())

    for console in (link("--browser-user", str(ADA.uid)), link(SUDO_UID=str(ADA.uid))):
        assert [tried_by(identity, console) for identity in (STRANGER, ADA)] == [403, 200]
    assert tried_by(ADA, link(identity=GRACE, SUDO_UID=str(ADA.uid))) == 403
    assert tried_by(STRANGER, link("--anywhere")) == 200


@needs_root
def test_users_see_only_their_own_and_admins_all(site, provider):
    grace, member, admin = (Console(site, identity).sign_in() for identity in (GRACE, MEMBER, ADMIN))
    for console in (grace, member):
        assert console.call("Submit", request=QUESTION)["event"]["type"] == "done"
    wait_for(lambda: {GRACE.uid, MEMBER.uid} <= {record["uid"] for record in admin.records("end")})
    assert {record["uid"] for record in grace.records()} == {GRACE.uid}
    assert [row["user"] for row in grace.call("GetUsage", by=["user"])["usage"]] == ["grace"]
    assert len(admin.call("GetUsage", by=["user"])["usage"]) > 1
    assert refusal(member.call, "GetUsage", user="grace").name == "PermissionDenied"

    provider.add_to(site, replace=True)
    provider.script(hold := Hold())
    admin.call("AddGrant", grant={"kind": "user", "name": "grace", "model": "up/*"})
    assert len(grace.call("ListGrants")["grants"]) == 1 and member.call("ListGrants")["grants"] == []
    held = grace.send("Submit", request=QUESTION | {"model": "up/m"})
    assert hold.reached.wait(60)
    (live,) = grace.call("ListRequests")["requests"]
    assert (live["user"], live["program"]) == ("grace", "[console]") and member.call("ListRequests")["requests"] == []
    assert refusal(member.call, "CancelRequest", id=live["id"]).name == "NotFound"
    admin.call("CancelRequest", id=live["id"])
    assert refusal(list, replies(held)).name == "Cancelled"

    for method in "Pull RemoveModel UnloadModel SetAlias AddGrant RemoveGrant CreateKey ListKeys VerifyAudit".split():
        assert refusal(grace.call, method).name == "PermissionDenied"
    assert refusal(Console(site, STRANGER).sign_in().call, "Submit", request=QUESTION).name == "PermissionDenied"
    site.call("CloseConsole", identity=MEMBER)
    assert grace.is_signed_in() and not member.is_signed_in()


@needs_root
def test_the_audit_log_names_the_session_and_who_opened_an_admins(site):
    console = Console(site, ADMIN).sign_in()
    console.call("CreateKey", name="audited")
    console.call("Submit", request=QUESTION)
    opened, acted = records(site, "admin")[-2:]
    assert (opened["action"], opened["uid"], "pid" in opened) == ("OpenConsole", ADMIN.uid, True)
    assert (acted["action"], acted["uid"], acted["program"]) == ("CreateKey", ADMIN.uid, "[console]")
    assert acted["console"] == opened["parameters"]["console"] and "pid" not in acted
    (end,) = wait_for(lambda: [end for end in records(site, "end") if end.get("console") == acted["console"]])
    assert 0 < end["first_output_usec"] <= end["usec"]


@needs_root
def test_a_sandboxs_session_stays_in_the_sandbox_and_new_rules_apply(site):
    become = ["setpriv", f"--reuid={MEMBER.uid}", f"--regid={MEMBER.uid}", f"--groups={USERS}"]
    url = site.run("unshare", "--mount", *become, site.prefix / "bin" / "llmctl", "console").stdout
    confined, grace = Console(site, MEMBER, url=url.strip()).sign_in(), Console(site, GRACE).sign_in()
    site.ask(**QUESTION, identity=MEMBER)
    set_policy(site, "[rule sandboxes]\nsandboxed = yes\nonly = label:safe\n")
    assert "allows only label:safe" in refusal(confined.call, "Submit", request=QUESTION).message
    assert [model["name"] for model in confined.call("ListModels")["models"]] == ["small"]
    assert [(record["kind"], "sandbox" in record) for record in confined.records()] == [("refusal", True)]

    set_policy(site, "[rule lab]\ngroup = lab\ndeny = m\n")
    with pytest.raises(CallError, match="rule lab"):
        grace.call("Submit", request=QUESTION)


@needs_root
def test_a_change_in_the_user_database_ends_the_session(site):
    set_policy(site, "[console]\ncheck_interval = 1\n")
    ada, grace = (Console(site, identity).sign_in() for identity in (ADA, GRACE))
    groups = site.home.parent / "group"
    before = groups.read_text()
    try:
        # In place, so that nobody sees it empty.
        with groups.open("r+") as file:
            file.write(before.replace(f"{LAB}:grace", f"{LAB}:other"))
        wait_for(lambda: not grace.is_signed_in())
        assert ada.is_signed_in()
    finally:
        groups.write_text(before)


def test_the_command(daemon):
    result = daemon.llmctl("console", env={"SSH_CONNECTION": "192.0.2.1 50000 192.0.2.2 2222", "SUDO_USER": "ci"})
    address = Console(daemon, url=result.stdout.strip()).web.netloc
    assert result.stderr.endswith(f"  ssh -N -L {address}:{address} -p 2222 ci@192.0.2.2\n")
    assert "no user named 'no-such'" in daemon.llmctl("console", "--browser-user", "no-such", check=False).stderr
    assert "only one of" in daemon.llmctl("console", "--anywhere", "--sign-out", check=False).stderr
