"""Every channel passes these against its platform's stand-in."""

import re
import socket
import socketserver
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
from agents import Agent
from chat_platforms import PLATFORMS, DingTalk, Feishu, Slack, Telegram, Webhook, WeCom
from chat_stand_in import GROUP, GUEST, OWNER, STRANGER, Gateway
from harness import wait_for
from loopback import Certificate

LONG_REPLY = (
    "x_y < 3 & *open\n\n" + "\U0001f375" * 2100 + "\n\n```\n" + "".join(f"{n:09}\n" for n in range(500)) + "```"
)


def each(*kinds):
    return pytest.mark.parametrize("platform", kinds, indirect=True, ids=lambda kind: kind.name)


@pytest.fixture(params=PLATFORMS, ids=lambda kind: kind.name)
def platform(request):
    with request.param() as stand_in:
        yield stand_in


@pytest.fixture
def gateway(agent, platform):
    with Gateway(agent, platform, "[channels]\nmax_file_size = 4k\n") as running:
        yield running.start()


@pytest.fixture
def at_once(agent, scratch):
    """at_once(check, kinds) runs check(gateway, platform, agent) for each kind of stand-in, so that they wait together.

    The gateway is not started yet."""

    def run_one(check, kind, options):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        with closing(Agent(agent.daemon, folder)) as own, kind() as platform, Gateway(own, platform, **options) as made:
            try:
                check(made, platform, own)
            except AssertionError as error:
                error.add_note(f"The platform is {platform.name}.")
                raise

    def run(check, kinds, **options):
        with ThreadPoolExecutor(len(kinds)) as pool:
            list(pool.map(lambda kind: run_one(check, kind, options), kinds))

    return run


def last_words(mock):
    return mock.last["messages"][-1]["content"]


def test_a_stranger_is_paired_and_then_answered(gateway, platform, agent, mock):
    # Odd characters must not stall the channel.
    first = platform.say("Who are you? a\0b \ud83d", STRANGER)
    offer = platform.next()
    code = re.search(r"channel pair (\w{8})", offer.text)[1]
    assert offer.chat == STRANGER and mock.requests == []

    agent.run("channel", "pair", code.lower())
    assert "You are paired." in platform.next().text
    platform.deliver(first)
    mock.say("Grüß dich, 朋友.")
    said = platform.say("1 < 2 & " + "茶" * 200, STRANGER)
    assert platform.next().text == "Grüß dich, 朋友."
    assert len(mock.requests) == 1 and last_words(mock).endswith("1 < 2 & " + "茶" * 200)
    wait_for(lambda: said.id in platform.acks or not platform.has_acks)


def test_in_a_group_only_paired_people_who_address_the_bot_are_answered(gateway, platform, mock):
    mock.say("Four.")
    platform.say("Not for the bot", GUEST, GROUP, addressed=False)
    platform.say("Let me in", STRANGER, GROUP)
    platform.say("Two and two?", GUEST, GROUP)
    platform.say("/new", GUEST, GROUP)
    assert (platform.next().text, platform.next().text) == ("Four.", "This is a new conversation.")
    assert [sent.chat for sent in platform.sent] == [f"group:{GROUP}"] * 2
    assert len(mock.requests) == 1 and re.search(rf"(Kim|{GUEST}): Two and two\?$", last_words(mock))


def test_a_redelivered_message_runs_once(gateway, platform, agent, mock):
    mock.say("Once.")
    said = platform.say("m1")
    platform.deliver(said)
    assert platform.next().text == "Once."
    gateway.settle()
    gateway.kill()

    with closing(sqlite3.connect(agent.home / "channels" / "channels.db")) as db, db:
        db.execute("UPDATE inbox SET time = time - 8 * 86400 * 1000")
    gateway.start()
    platform.deliver(said)
    platform.say("/new")
    assert platform.next().text == "This is a new conversation."
    assert len(mock.requests) == 1


def check_long_reply(platform):
    wait_for(lambda: "000000499" in "".join(platform.texts(OWNER)) or platform.faults)
    shown = "".join(platform.texts(OWNER))
    wanted = LONG_REPLY if isinstance(platform, Webhook) else LONG_REPLY.replace("```", "")
    assert "".join(shown.split()).endswith("".join(wanted.split())) and shown.count("x_y") == 1
    assert not any(sent.is_plain for sent in platform.sent) or isinstance(platform, WeCom)

    index = next(i for i, sent in enumerate(platform.attempts) if not any(sent is taken for taken in platform.sent))
    refused, retried = platform.attempts[index : index + 2]
    assert retried.text == refused.text and retried.time - refused.time >= 1


class Scheduled(Telegram):
    """Its reply is that of a schedule."""


def test_a_long_formatted_reply_arrives_whole_through_a_rate_limit(at_once, mock):
    def check(gateway, platform, agent):
        platform.script.extend(["limit"] if isinstance(platform, WeCom | Webhook) else [None, "limit"])
        gateway.start()
        if isinstance(platform, Scheduled):
            agent.run("cron", "add", "--at", "1s", "--deliver", "c", "-m", "up/m", "tea", "Write much")
        else:
            platform.say("Write much")
        check_long_reply(platform)

    mock.respond = lambda request: LONG_REPLY
    at_once(check, [*PLATFORMS, Scheduled])


def test_text_cannot_ping_or_forge_and_rejected_markup_goes_plain(at_once):
    def check(gateway, platform, agent):
        gateway.start()
        forged = '<!everyone> <@all> <at user_id="all"></at> <b>x</b> &lt;'
        for fault in None, "markup":
            platform.script.append(fault)
            agent.run("channel", "send", "c", f"**Look** {forged} ![a](https://example.org/a.png) [b](tg://user?id=1)")
            sent = platform.next()
            assert sent.text.startswith("Look " + forged.replace("&lt;", "<")) and sent.is_plain == bool(fault)

    at_once(check, [Telegram, Slack, Feishu, DingTalk, WeCom])


def test_the_owners_file_lands_in_the_workspace(gateway, platform, agent, mock):
    for _ in range(2):
        mock.say("Got it.")
        platform.say("", file=("../../.my notes;$(x).txt", "\ufeffBuy 茶\r\n".encode()))
        assert platform.next().text == "Got it."
    folder = agent.home / "workspaces" / "chats" / "c" / "owner" / "received"
    assert sorted(path.name for path in folder.iterdir()) == ["my_notes___x_-2.txt", "my_notes___x_.txt"]
    assert (folder / "my_notes___x_.txt").read_bytes() == "\ufeffBuy 茶\r\n".encode()
    assert "received/my_notes___x_-2.txt" in last_words(mock) and "Buy 茶" in last_words(mock)
    (session,) = (agent.home / "sessions").glob("*.jsonl")
    assert agent.records(session.stem)[-1]["untrusted"]

    platform.say("", file=("big", b"x" * 4097))
    assert "max_file_size" in platform.next().text
    platform.say("", GUEST, file=("a.txt", b"a"))
    assert "only in my owner's direct chat" in platform.next().text
    assert len(mock.requests) == 2 and len(list(folder.iterdir())) == 2


def test_the_outbox_keeps_order_and_reports_what_it_gives_up(at_once):
    def check(gateway, platform, agent):
        for address, text in ("c", "one"), (f"c:{GUEST}", "lost"), ("c", "two"):
            assert "waits in the outbox" in agent.run("channel", "send", address, text).stderr
        glitches = ["lost answer" if platform.has_keys else "glitch"]
        platform.judge = lambda sent: "gone" if sent.chat == GUEST else glitches.pop() if glitches else None
        gateway.start().settle()
        one, two, report = platform.texts(OWNER)
        assert (one, two) == ("one", "two") and "gave up" in report and f"c:{GUEST}" in report
        assert [(failure["chat"], failure["text"]) for failure in gateway.state["failures"]] == [(GUEST, "lost")]

    at_once(check, PLATFORMS)


def test_it_connects_again_and_renews_its_token(at_once):
    def check(gateway, platform, agent):
        gateway.start()
        agent.run("channel", "send", "--wait", "c", "Before")
        platform.token = "token-2"
        for count, cut in enumerate([platform.hang_up, getattr(platform, "ask_to_reconnect", None)], 2):
            if cut:
                cut()
                wait_for(lambda count=count: platform.n_connections == count)
        platform.say("/new")
        assert [platform.next().text, platform.next().text] == ["Before", "This is a new conversation."]

    at_once(check, [Telegram, Slack, Feishu, DingTalk, WeCom])


def test_wrong_credentials_give_one_message_without_the_secret(at_once):
    def check(gateway, platform, agent):
        gateway.start(until="rejects the credentials")
        state = wait_for(lambda: (state := gateway.state)["state"] == "failed" and state)
        assert "rejects the credentials" in state["detail"] and gateway.log.count("channel c") == 1
        assert "s3cret" not in gateway.log + str(state)

    at_once(check, PLATFORMS, secret="1:wrong-s3cret")


def test_a_message_that_cannot_be_stored_is_not_acknowledged(at_once):
    def check(gateway, platform, agent):
        gateway.start()
        with closing(sqlite3.connect(agent.home / "channels" / "channels.db", timeout=60, isolation_level=None)) as db:
            db.execute("CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT raise(ABORT, 'no room'); END")
            if isinstance(platform, Webhook):
                with pytest.raises(AssertionError):
                    platform.say("Hi")
            else:
                platform.say("Hi")
                wait_for(lambda: "no room" in gateway.log)
            assert platform.acks == []

    at_once(check, [Telegram, Slack, Feishu, DingTalk, Webhook])


@each(Telegram)
def test_telegram_topics_replies_and_forwards(gateway, platform, agent, mock):
    mock.say("Yes.")
    mock.say("No.")
    said = platform.say("ignored", GUEST, GROUP, addressed=False)
    platform.deliver(said, reply_to_message={"from": {"id": 4242}}, is_topic_message=True, message_thread_id=9)
    assert platform.next().raw == 9
    said.id, said.text, said.sender, said.group = 99, "/new", OWNER, None
    platform.deliver(said, forward_origin={"type": "hidden_user"})
    assert platform.next().text == "No."
    assert all(agent.records(path.stem)[-1]["untrusted"] for path in (agent.home / "sessions").glob("*.jsonl"))


@each(Slack)
def test_slack_threads_links_commands_and_foreign_files(gateway, platform, mock):
    mock.say("Yes.")
    said = platform.say("ignored", GUEST, GROUP, addressed=False)
    platform.deliver(said, text="<@UBOT> see <https://example.org/?a&amp;b|this>", thread_ts="1.5")
    assert platform.next().raw["thread_ts"] == "1.5" and last_words(mock).endswith(
        "see this (https://example.org/?a&b)"
    )

    command = {"command": "/new", "text": "", "user_id": OWNER, "channel_id": "D1", "trigger_id": "t1"}
    platform.envelope(50, "slash_commands", command)
    assert platform.next().text == "This is a new conversation."

    with Slack() as other:
        said.id, said.sender, said.group = 99, OWNER, None
        platform.deliver(said, files=[{"name": "a", "url_private_download": f"{other.url}/files-pri/a"}])
        assert "not stored in Slack" in platform.next().text


@each(Feishu)
def test_feishu_posts_and_malformed_frames(gateway, platform, mock):
    mock.say("Yes.")
    said = platform.say("ignored", GUEST, GROUP, addressed=False)
    wait_for(lambda: platform.acks)
    connection = platform.take_socket()
    connection.send(platform.frame(1, b"{}", type="event")[:-1])
    said.group = None
    post = '{"title":"T","content":[[{"tag":"text","text":"see "},{"tag":"a","text":"it","href":"http://a.example"}]]}'
    platform.deliver(said, message_type="post", content=post)
    assert platform.next().text == "Yes." and last_words(mock).endswith("T\nsee it (http://a.example)")
    assert "malformed frame" in gateway.log


@each(DingTalk)
def test_dingtalk_pings_junk_and_an_oversized_message(gateway, platform):
    platform.push(b"\xff")
    platform.push(platform.frame("CALLBACK", platform.topic, "7-", {"msgId": 5, "conversationType": "1"}))
    platform.push(platform.frame("SYSTEM", "ping", "ping", {"opaque": "o"}))
    wait_for(lambda: platform.n_pings == 1)
    assert platform.acks == [7] and "skipped a message" in gateway.log
    with suppress(Exception):
        platform.push("x" * (4 << 20))
    wait_for(lambda: platform.n_connections == 2)
    assert "more than 4 MB" in gateway.log


@each(WeCom)
def test_wecom_subscribes_again_but_gives_way_to_another_client(gateway, platform, agent):
    platform.script.append("unsubscribed")
    agent.run("channel", "send", "--wait", "c", "Hello")
    wait_for(lambda: platform.n_connections == 2)
    assert platform.texts(OWNER) == ["Hello"]
    platform.push({"cmd": "aibot_event_callback", "body": {"event": {"eventtype": "disconnected_event"}}})
    wait_for(lambda: "another program" in gateway.state.get("detail", ""))


@each(Webhook)
def test_webhook_refuses_what_is_unsigned_old_changed_or_its_own(gateway, platform, agent, mock):
    body = f'{{"type": "message", "sender": "{OWNER}", "text": "/new"}}'
    good = platform.sign("a", body)
    assert platform.post(body, {}) == 401
    assert platform.post(body + " ", good) == 401
    assert platform.post(body, good | {"webhook-id": "b"}) == 401
    assert platform.post(body, platform.sign("a", body, age=3600)) == 401
    assert platform.post(body, platform.sign("a", body, age=-3600)) == 401
    for wrong in "{", '{"type": "message"}', body.replace(OWNER, "group:1"), body.replace(OWNER, "a b"):
        assert platform.post(wrong, platform.sign("a", wrong)) == 400

    rotated = good | {"webhook-signature": "v1,b2xk " + good["webhook-signature"]}
    threads = [threading.Thread(target=platform.post, args=[body, rotated]) for _ in range(4)]
    for step in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            step(thread)
    reply = platform.next().raw
    assert platform.post(reply.raw.decode(), {name: reply.headers[name] for name in good}) == 400
    gateway.settle()
    assert len(platform.sent) == 1 and mock.requests == []


@pytest.fixture(scope="module")
def certificate(scratch):
    return Certificate(scratch, "chat.test", "DNS:chat.test")


class Tunnel(socketserver.StreamRequestHandler):
    """A proxy that takes every name for loopback. Nothing passes through one that is deaf."""

    is_deaf = False

    def handle(self):
        port = int(self.rfile.readline().split()[1].split(b":")[1])
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            self.server.tunnels.append(self)
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=self.copy, args=[upstream, self.request], daemon=True).start()
            self.copy(self.request, upstream)

    def copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(b"" if self.is_deaf else data)
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def proxy():
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel)
    server.daemon_threads, server.tunnels = True, []
    server.setting = f"proxy = http://127.0.0.1:{server.server_address[1]}\n"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_proxy_is_a_url_or_none(agent):
    with WeCom() as platform, Gateway(agent, platform, "proxy = none\n") as gateway:
        gateway.start()
        assert platform.n_connections == 1
    agent.configure("[channel slack]\nproxy = off")
    assert "'proxy' must be none, or start with" in agent.run("channel", "list", check=False).stderr


def test_tls_through_a_proxy(agent, certificate, proxy):
    context, env = certificate.context, {"CURL_CA_BUNDLE": str(certificate.path)}
    with WeCom(tls=context, host="chat.test") as platform, Gateway(agent, platform, proxy.setting) as gateway:
        gateway.start(until="certificate").stop()
        assert platform.n_connections == 0
        gateway.env = env
        gateway.start()
        # More than one TLS record.
        platform.say("/new " + "x" * 100_000)
        assert platform.next().text == "This is a new conversation."


@pytest.mark.parametrize("kind", [Slack, WeCom])
def test_a_dead_link_is_noticed(agent, certificate, proxy, kind):
    settings, env = proxy.setting + "[channels]\nkeepalive = 0.2\n", {"CURL_CA_BUNDLE": str(certificate.path)}
    with (
        kind(tls=certificate.context, host="chat.test") as platform,
        Gateway(agent, platform, settings, env=env) as gateway,
    ):
        gateway.start()
        proxy.tunnels[-1].is_deaf = True
        wait_for(lambda: "stopped answering pings" in gateway.log and platform.n_connections > 1)
