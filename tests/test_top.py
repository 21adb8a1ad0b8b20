"""Watching the running requests, and cancelling them."""

import json
import os
import re
import signal
import subprocess
from contextlib import closing

import pytest
from auditing import records
from harness import Answer, freeze, needs_root, read_until, refusal, user, wait_for
from metering import AT_NOON, allowance, charges, tokens
from people import ADA, ADMIN, GRACE, running_site
from scripted_provider import Hold, usage
from tmux import Tmux
from web import CHAT, Reply, Web, chat, stalled

FLOOD = {"model": "m", "prompt": "a", "ignore_eos": True, "logprobs": 20, "max_tokens": 4000}


def live(daemon, **options):
    return daemon.call("ListRequests", **options)["requests"]


def begin(daemon, provider, *rest, **request):
    """A request that has had one piece of output. Its `hold` keeps it from the rest."""
    hold = Hold()
    provider.script("One, ", hold, *rest)
    call = daemon.submit(model="up/m", messages=[user("Hi")], **request)
    call.id, call.hold = read_until(call, "started")["id"], hold
    read_until(call, "text")
    return call


@pytest.fixture
def daemon(start_tiny, provider):
    daemon = start_tiny()
    provider.add_to(daemon, local=True)
    return daemon


def test_requests_are_listed_with_their_state_until_they_end(daemon, provider):
    writing = begin(daemon, provider, "two.")
    paused = daemon.submit(**FLOOD)
    wait_for(lambda: live(daemon)[-1]["state"] == "paused")
    with stalled(daemon):
        preparing = daemon.submit(model="m", prompt="b", max_tokens=1, **{"class": "background"})
        first, second, third = wait_for(lambda: len(requests := live(daemon)) == 3 and requests)
    assert (first["id"], first["model"], first["state"], first["output_tokens"]) == (writing.id, "up/m", "writing", 1)
    assert first["pid"] == os.getpid() and 0 < first["first_output_usec"] <= first["age_usec"]
    assert second["prompt_tokens"] > 0 and second["output_tokens"] > 0
    assert (third["state"], third["class"], "first_output_usec" in third) == ("preparing", "background", False)

    writing.hold.release()
    Answer(writing), Answer(preparing), paused.close()
    wait_for(lambda: live(daemon) == [])


def test_the_pace_has_the_true_tokens_of_requests_that_have_ended(daemon, provider):
    def ask():
        provider.script("Two ", "pieces.", usage(1000, 500))
        daemon.ask("Hi", model="up/m")
        return daemon.call("ListRequests")["paces"]

    # On a very busy machine, the window may have passed by the time that we look.
    (pace,) = wait_for(ask)
    assert pace["pid"] == os.getpid() and pace["output_per_second"] > 2
    assert any(p["prompt_per_second"] == pytest.approx(2 * p["output_per_second"]) for p in [pace, *ask(), *ask()])


def test_a_cancelled_request_ends_with_an_error_and_is_charged(daemon):
    call = daemon.submit(**FLOOD)
    (request,) = wait_for(lambda: [request for request in live(daemon) if request["state"] == "paused"])
    daemon.llmctl("cancel", request["id"][:8])
    # Although its caller is not reading.
    wait_for(lambda: live(daemon) == [])
    error = refusal(list, call)
    assert (error.name, error.message) == ("Cancelled", f"the request was cancelled by {request['user']}")

    (end,) = records(daemon, "end", id=request["id"])
    assert end["notes"]["cancelled_by"] == request["user"]
    assert request["output_tokens"] <= daemon.call("GetUsage", since="2020-01-01")["usage"][0]["output_tokens"] < 4000


@pytest.mark.parametrize("fate", [signal.SIGCONT, signal.SIGKILL], ids=["recovers", "dies"])
def test_cancelling_does_not_wait_for_an_engine_that_hangs(start_tiny, fate):
    daemon = start_tiny(AT_NOON + "[quota q]\ntokens_per_day = 1M\nconcurrency = 5\n")
    call = daemon.submit(**FLOOD)
    (request,) = wait_for(lambda: [request for request in live(daemon) if request["state"] == "paused"])
    freeze(pid := daemon.engine()["pid"])
    try:
        with closing(Web(daemon, unix=True).send(CHAT, chat())) as connection:
            wait_for(lambda: len(live(daemon)) == 2)
            daemon.llmctl("cancel", *[each["id"] for each in live(daemon)])
            assert "cancelled by" in Reply.read(connection.getresponse()).error(503)["message"]
        error = refusal(list, call)
        assert (error.name, error.message) == ("Cancelled", f"the request was cancelled by {request['user']}")
        assert len(live(daemon)) == 2 and allowance(daemon)["held"] > 0
    finally:
        os.kill(pid, fate)

    wait_for(lambda: live(daemon) == [])
    (end,) = records(daemon, "end", id=request["id"])
    assert (end["outcome"], end["notes"]["cancelled_by"]) == ("cancelled", request["user"])
    assert 0 < request["output_tokens"] <= end["output_tokens"] < FLOOD["max_tokens"]
    assert allowance(daemon)["used"] == tokens(end) and charges(daemon) == {}
    if fate == signal.SIGCONT:
        assert tokens(daemon.engine()) == tokens(end)


def test_cancelling_over_http_is_not_retried_and_tries_no_other_backend(daemon, provider):
    (daemon.home / "llmd.conf").write_text("[route both]\nbackend = up/m\nbackend = m\n")
    daemon.call("Reload")
    provider.script(hold := Hold())
    with closing(Web(daemon, unix=True).send(CHAT, chat(model="both"))) as connection:
        assert hold.reached.wait(60)
        daemon.call("CancelRequest", id=live(daemon)[0]["id"])
        reply = Reply.read(connection.getresponse())
    assert "cancelled by" in reply.error(503)["message"] and reply.headers["x-should-retry"] == "false"
    assert daemon.engine() is None


def test_a_request_waits_while_a_route_or_a_provider_is_silent(daemon, provider):
    (daemon.home / "llmd.conf").write_text("[route r]\nbackend = up/m\n")
    daemon.call("Reload")
    provider.script(hold := Hold())
    with closing(daemon.submit(model="r", messages=[user("Hi")])):
        wait_for(hold.reached.is_set)
        assert [(request["model"], request["state"]) for request in live(daemon)] == [("up/m", "waiting")]


def test_cancelling_while_a_route_gives_up_a_backend(daemon, provider):
    (daemon.home / "llmd.conf").write_text("[route r]\nbackend = m timeout=0.01\nbackend = up/m\n")
    daemon.call("Reload")
    with stalled(daemon):
        call = daemon.submit(model="r", messages=[user("Hi")])
        (request,) = wait_for(lambda: [request for request in live(daemon) if request["age_usec"] > 50000])
        daemon.call("CancelRequest", id=request["id"])
    assert refusal(list, call).name == "Cancelled" and provider.requests == []
    wait_for(lambda: live(daemon) == [])
    assert records(daemon, "end", id=request["id"])[0]["notes"]["cancelled_by"] == request["user"]


def test_an_admins_cancelling_is_recorded_even_in_a_flood_of_refusals(start_tiny):
    daemon = start_tiny("[audit]\nrefusals_per_hour = 1\n")
    web = Web(daemon, unix=True, key=daemon.call("CreateKey", name="k")["secret"])
    assert web.call(CHAT, chat(model="absent")).status == 404
    with stalled(daemon):
        connection = web.send(CHAT, chat())
        (request,) = wait_for(lambda: live(daemon))
        daemon.call("CancelRequest", id=request["id"])
    with closing(connection):
        assert "cancelled by" in Reply.read(connection.getresponse()).error(503)["message"]
    wait_for(lambda: live(daemon) == [])
    (end,) = records(daemon, "end", id=request["id"])
    assert end["notes"]["cancelled_by"] == daemon.call("GetStatus")["caller"]["user"]


def test_cancel_goes_on_after_an_unknown_id(daemon, provider):
    call = begin(daemon, provider)
    result = daemon.llmctl("cancel", call.id[:2], call.id, check=False)
    assert result.returncode == 1 and f"no request with the id '{call.id[:2]}' is running" in result.stderr
    assert refusal(list, call).name == "Cancelled"


@needs_root
def test_users_and_sandboxes_reach_only_their_own(prefix, scratch, tiny_gguf, provider):
    with running_site(prefix, scratch, tiny_gguf) as daemon:
        provider.add_to(daemon, local=True)
        for name in ("ada", "grace"):
            daemon.llmctl("grant", "user", name, "up/*")
        adas, graces = begin(daemon, provider, identity=ADA), begin(daemon, provider, identity=GRACE)

        assert [request["user"] for request in live(daemon, identity=ADMIN)] == ["ada", "grace"]
        own = json.loads(daemon.llmctl("top", "--json", identity=ADA).stdout)
        assert [request["id"] for request in own["requests"]] == [adas.id]
        assert {pace["user"] for pace in own["paces"]} <= {"ada"}
        assert refusal(daemon.call, "CancelRequest", id=graces.id, identity=ADA).name == "NotFound"

        confined = ["unshare", "--mount", "setpriv", f"--reuid={ADA.uid}", f"--regid={ADA.uid}", "--clear-groups"]
        confined.append(prefix / "bin" / "llmctl")
        seen = json.loads(daemon.run(*confined, "top", "--json").stdout)
        assert seen["requests"] == seen["paces"] == []
        assert "no request of yours" in daemon.run(*confined, "cancel", adas.id, check=False).stderr

        daemon.call("CancelRequest", id=adas.id, identity=ADA)
        daemon.call("CancelRequest", id=graces.id, identity=ADMIN)
        assert refusal(list, adas).message.endswith("by ada")
        assert refusal(list, graces).message.endswith(f"by {ADMIN.uid}")


def test_without_a_terminal_it_prints_the_tables_once(daemon, provider):
    daemon.call("LoadModel", model="m")
    call = begin(daemon, provider)
    provider.script(hold := Hold())
    command = [daemon.prefix / "bin" / "llmctl", "run", "up/m", "Hi"]
    with subprocess.Popen(command, env=daemon.env, stdin=subprocess.DEVNULL) as other:
        assert hold.reached.wait(60)
        summary, models, users, requests = daemon.llmctl("top").stdout.split("\n\n")
        hold.release()
    assert summary.startswith("1 writing, 1 waiting.")
    assert re.search(r"^ready +CPU +[\d.]+ MB +0 +0/0/0 +m$", models, re.MULTILINE)
    assert re.search(r"^- +- +- +1 +(1/0|0/1)/0 +up/m$", models, re.MULTILINE)
    assert re.search(rf"all +1 +1 .*\n +{os.getpid()} +1 +0 |all +1 +1 .*\n +{other.pid} +0 +1 ", users)
    assert [line.split()[:1] for line in requests.splitlines()][:2] == [["REQUEST"], [call.id[:8]]]


def test_a_bad_interval_is_refused(daemon):
    for interval in ("0", "nan", "1x", ""):
        assert "--interval must be" in daemon.llmctl("top", f"--interval={interval}", check=False).stderr


@pytest.fixture
def top(daemon, scratch):
    tmux = Tmux(f"{daemon.prefix}/bin/llmctl top --interval 0.1", scratch, daemon.env, width=80)
    tmux.until("q: quit")
    yield tmux
    tmux.run("kill-server")


def test_the_screen_follows_scrolls_and_cancels(daemon, provider, top):
    top.keys("c")
    top.until("Choose a request first")
    calls = [begin(daemon, provider) for _ in range(20)]
    assert calls[-1].id[:8] not in top.until("20 writing")

    top.keys("Down", "NPage", "NPage", "Up", "c")
    top.until(f"request {calls[-2].id[:8]}? (y/n)")
    top.keys("n", "Down", "c")
    assert calls[0].id[:8] not in top.until(f"request {calls[-1].id[:8]}? (y/n)")
    # The choice stays on its request while others go.
    calls[0].close()
    top.until("19 writing")
    top.keys("y")
    assert refusal(list, calls[-1]).name == "Cancelled"
    assert [request["id"] for request in live(daemon)] == [call.id for call in calls[1:-1]]

    # A small window keeps the chosen request, and the question about it.
    top.run("resize-window", "-x", "40", "-y", "6")
    wait_for(lambda: (screen := top.run("capture-pane", "-p")).startswith("18 writing") and "MODEL" not in screen)
    top.keys("NPage", "c")
    chosen = wait_for(lambda: re.search(r"request (\w+)\? \(y/n\)", top.run("capture-pane", "-p")))[1]
    wait_for(lambda: top.run("capture-pane", "-p").count(chosen) == 2)
    top.run("resize-window", "-x", "80", "-y", "40")
    top.keys("q")
    screen = top.until("icanon")
    assert "exit 0" in screen and "-icanon" not in screen and "WRITING" not in screen


def test_it_outlasts_a_restart_and_gives_the_terminal_back_after_ctrl_c(daemon, top):
    daemon.stop()
    wait_for(lambda: "q: quit" not in top.screen())
    daemon.start()
    top.until("q: quit")
    top.keys("C-c")
    screen = top.until("icanon")
    assert f"exit {128 + signal.SIGINT}" in screen and "-icanon" not in screen
