"""Routes: choosing a backend, falling back, and who may use what. See docs/routes.md."""

import json
import shutil
import subprocess
from contextlib import closing

import pytest
import tiny
from auditing import records
from dialects import PIXEL
from harness import CallError, Identity, letters, needs_root, read_until, refusal, user, wait_for
from people import set_policy
from routing import CONFIG, DIALECTS, SCHEMA, TOOLS, assistant, running_site
from scripted_provider import CUT, Hold, ScriptedProvider, failure, glitch, tool_call, whole
from web import CHAT, LISTEN, Web, chat

IMAGE = [{"role": "user", "parts": [{"type": "image", "url": "data:image/png;base64," + PIXEL}]}]
PRIVATE = "Write to ann@example.org."


@pytest.fixture(scope="module")
def shared_site(start_module_daemon, tiny_gguf, scratch):
    daemon = start_module_daemon(CONFIG + "[model m]\ncontext = 512\n")
    embedder = tiny.build("bert-cased").write_gguf(scratch / "routes-e.gguf")
    for name, path in {"m": tiny_gguf, "secret": tiny_gguf, "e": embedder}.items():
        daemon.add_model(path, name)
    with running_site(daemon) as site:
        yield site


@pytest.fixture
def site(shared_site):
    return shared_site.reset()


def fail(provider, status=500, headers=None):
    provider.respond = lambda request: glitch(status, headers=headers)


def check(site, tmp_path, text):
    (tmp_path / "llmd.conf").write_text(text)
    command = [site.daemon.prefix / "bin" / "llmd", "--check"]
    return subprocess.run(command, env=site.daemon.env | {"LLMD_HOME": str(tmp_path)}, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "at least one line"),
        ("backend = m\nbackend = a/x, b/x", 3, "a line of its own"),
        ("backend = weight=2", 2, "one model and then its options"),
        ("backend = m\nbackend = M", 3, "already"),
        ("backend = m colour=red", 2, "no option 'colour', but only weight, timeout"),
        ("backend = m max_prompt=lots", 2, "'max_prompt' must be a number"),
        ("backend = m max_prompt= weight=1", 2, "'max_prompt' has no value"),
        ("backend = m timeout=1 timeout=2", 2, "set twice"),
        ("backend = m min_prompt=2k max_prompt=1k", 2, "no request would fit"),
        ("backend = m can=fly", 2, "not 'fly'"),
        ("backend = m can=tools cannot=tools", 2, "in both"),
        ("backend = m private=maybe", 2, "'private' must be"),
        ("backend = m weight=2", 1, "needs 'choose = weight'"),
        ("backend = m\nchoose = dice", 3, "order, weight, load, price"),
        ("backend = m\ncache = semantic", 1, "needs 'cache_model'"),
        ("backend = s\n[route s]\nbackend = m", 1, "backends must be models"),
        ("backend = m\n[route a/x]\nbackend = m", 3, "a route's name"),
        ("".join(f"backend = m{i}\n" for i in range(65)), 66, "at most 64"),
    ],
)
def test_a_mistake_is_reported_with_its_line(shared_site, tmp_path, text, line, words):
    result = check(shared_site, tmp_path, "[route r]\n" + text)
    assert result.returncode == 1 and f"llmd.conf:{line}: " in result.stderr and words in result.stderr


def test_a_backends_line_may_be_spaced_as_people_write(site):
    site.route("backend = a/x:free, Max-Prompt = 1.5k, can = Images, thinking  timeout=2m # slow")
    backend = site.described()["backends"][0]
    assert backend["name"] == "a/x:free"
    assert backend["options"] == {"max_prompt": 1500, "can": ["Images", "thinking"], "timeout": 120}


def test_doubts_are_warnings(site):
    warnings = site.route("gone", "a/x", "choose = price", more="[route m]\nbackend = a/x\n")
    assert [text.partition("]: ")[2][:30] for text in warnings] == [
        "model 'gone' not found; see 'l",
        "'a/x' has no [price], so it is",
        "a model or an alias has the sa",
    ]
    assert site.who() == "a/x" and site.who(model="m", max_tokens=1) == "m"
    site.route("gone")
    assert "none of the backends of the route 'r' exists" in site.refusal().message


def test_settings_that_seem_to_do_more_are_warned_of(site):
    wildcard, cache = site.route("a/x", "cache_model = e", more="[rule it]\nuser = 61102\ndeny = r*, *, a/*\n")
    assert "'r*' does not cover the route 'r'" in wildcard and "does nothing without 'cache = semantic'" in cache


@pytest.mark.parametrize("path", DIALECTS)
def test_every_dialect_falls_back_and_names_who_answered(site, path):
    site.route("a/x", "b/y")
    fail(site.a)
    assert site.web.call(path, DIALECTS[path] | {"model": "R:latest"}).json()["model"] == "b/y"
    assert '"b/y"' in site.web.call(path, DIALECTS[path] | {"stream": True}).text
    assert site.counts() == [2, 2, 0]


def test_a_route_is_listed_and_shown_like_a_model(site):
    site.route("m", "e")
    shown = site.daemon.call("ShowModel", model="r")["model"]
    assert shown in site.daemon.call("ListModels")["models"]
    assert (shown["backends"], shown["context"]) == ([{"model": "m"}, {"model": "e"}], 512)
    assert {"completion", "tools", "embedding"} <= set(shown["capabilities"])
    assert "r" in [model["id"] for model in site.web.call("/v1/models").json()["data"]]
    assert "r:latest" in [model["name"] for model in site.web.call("/api/tags").json()["models"]]
    assert site.web.call("/api/show", {"model": "r"}).json()["parameters"] == "num_ctx 512"
    assert site.web.call("/api/chat", {"model": "r", "keep_alive": 0}).json()["done_reason"] == "unload"
    assert site.daemon.call("LoadModel", model="r")["model"]["name"] == "r" and site.daemon.engine("m")
    assert ["r", "-", "route"] in [line.split()[:3] for line in site.daemon.llmctl("list").stdout.splitlines()]
    for command in ["rm", "unload", "tune"]:
        assert "it is a route" in site.daemon.llmctl(command, "r", check=False).stderr


def test_a_route_can_be_an_aliases_target_and_the_default(site):
    site.route("a/x")
    assert refusal(site.daemon.call, "SetAlias", alias="R", model="m").name == "Exists"
    site.daemon.call("SetAlias", alias="default", model="r")
    try:
        assert site.daemon.call("ListModels")["default"] == "r"
        assert site.who(model=None) == site.who(model="default") == "a/x"
        # It cannot embed, and this key may use none of it, so other models serve as their defaults.
        assert site.who(None, model=None, task="embed", input=["x"]) == "e"
        assert site.key("m")[1].call(CHAT, chat(model=None)).json()["model"] == "m"
        assert "stands for a route" in site.route("default")[0]
    finally:
        site.daemon.call("RemoveModel", model="default")


def test_weights_give_exact_shares_and_zero_is_a_reserve(site):
    site.route("a/share weight=3", "b/share", "c/share weight=0", "choose = weight")
    assert sorted(site.ask().text for _ in range(8)) == list("aaaaaabb")
    fail(site.a)
    fail(site.b)
    assert site.ask().text == "c"


def test_new_weights_hold_at_once(site):
    site.route("a/scale weight=700", "b/scale weight=300", "choose = weight")
    site.ask()
    site.route("a/scale", "b/scale", "choose = weight")
    assert sorted(site.ask().text for _ in range(4)) == list("aabb")


def test_least_load_counts_all_that_a_provider_has(site):
    site.route("a/x", "b/x", "choose = load")
    assert {site.ask().text for _ in range(2)} == {"a", "b"}
    hold = Hold()
    site.a.script("busy", hold)
    with closing(site.submit(model="a/other")) as call:
        read_until(call, "text")
        assert [site.ask().text for _ in range(3)] == ["b"] * 3


def test_the_price_is_that_of_this_request(site):
    prices = "[price a/*]\ninput = 1\noutput = 10\n[price b/*]\ninput = 5\noutput = 5\n"
    site.route("c/unpriced", "a/x", "b/x", "choose = price", more=prices)
    assert [site.who(), site.who("word " * 2000), site.who(max_tokens=1)] == ["b/x", "a/x", "a/x"]
    site.route("a/x", "m", "choose = price", more=prices)
    assert site.who(max_tokens=1) == "m"


def test_prompt_length(site):
    site.route("a/x min_prompt=100 max_prompt=200", "b/x max_prompt=50")
    assert [site.who("abcd" * n) for n in (10, 150)] == ["b/x", "a/x"]
    error = site.refusal("abcd" * 300)
    assert (error.name, error.parameters["limit"]) == ("ContextExceeded", 200) and site.counts() == [1, 1, 0]


def test_capabilities(site):
    site.route("m", "a/x cannot=images", "b/x")
    assert site.who(IMAGE) == "b/x"
    assert site.who(think=True) == "a/x"
    site.route("a/x cannot=tools,thinking", "b/x cannot=schema,thinking", "e")
    assert [site.who(tools=TOOLS), site.who(format=SCHEMA), site.who(think=True)] == ["b/x", "a/x", "a/x"]
    error = site.refusal(tools=TOOLS, format=SCHEMA)
    assert error.name == "Unsupported"
    assert all(f"capability '{word}'" in error.message for word in ["tools", "schema", "completion"])


def test_private_data_stays_local(site):
    site.route("a/x", "c/x", "private = local")
    assert [site.who(), site.who(PRIVATE)] == ["a/x", "c/x"]
    fail(site.c)
    assert "[a/x] the request holds private data" in site.refusal(PRIVATE).message
    assert len(site.a.requests) == 1
    site.route("c/x private=no", "a/x", "b/x private=yes", "private = local")
    assert site.who(PRIVATE) == "b/x"


def test_each_attempt_has_its_own_redaction_and_record(site):
    site.route("gone", "a/x", "c/x")
    fail(site.a)
    first, second, end = site.records(site.ask(PRIVATE))
    assert "ann@" not in json.dumps(site.a.last) and "ann@" in json.dumps(site.c.last)
    assert [(record["model"], record.get("leaves_machine")) for record in (first, second)] == [
        ("a/x", True),
        ("c/x", None),
    ]
    notes = end["notes"]
    assert (end["model"], notes["route"], notes["skipped"]) == ("c/x", "r", {"gone": "missing"})
    (attempt,) = notes["attempts"]
    assert (attempt["model"], attempt["error"]) == ("a/x", "io.llmd.Unavailable")
    assert attempt["filters"][0]["filter"] == "redact" and "filters" not in notes


@pytest.mark.parametrize(
    "steps",
    [glitch(429), glitch(401), glitch(402), glitch(404), glitch(400, "prompt is too long"), CUT, b"data: {\n\n"],
    ids=["429", "401", "402", "404", "overflow", "cut", "malformed"],
)
def test_what_falls_back(site, steps):
    site.route("a/x", "b/x")
    site.a.script(steps)
    events = site.ask().events
    assert [event["type"] for event in events] == ["started", "text", "done"]
    assert (events[0]["model"], events[0]["route"], events[1]["text"]) == ("b/x", "r", "b")


def test_a_wrong_request_and_a_broken_answer_do_not(site):
    site.route("a/x", "b/x")
    site.a.script(failure(400))
    assert site.refusal().name == "InvalidRequest"
    site.a.script("Half", CUT)
    call = site.submit()
    assert read_until(call, "text")["text"] == "Half"
    with pytest.raises(CallError, match="Unavailable"):
        list(call)
    assert site.counts() == [2, 0, 0]


def test_output_that_a_filter_still_holds_has_not_reached_the_caller(site):
    site.route("a/x", "b/x", more="[filter f]\ntype = match\nwords = falcon\n[rule all]\nfilters = f\n")
    site.a.script(tool_call("ring", "{"), CUT)
    events = site.ask(tools=TOOLS).events
    assert [event["type"] for event in events] == ["started", "text", "done"] and events[0]["model"] == "b/x"


def test_a_local_model_that_overflows_or_cannot_load(site, tiny_gguf, tmp_path):
    site.route("m", "a/x")
    assert [site.who(max_tokens=1), site.who(letters(1, 700))] == ["m", "a/x"]
    site.daemon.add_model(shutil.copy(tiny_gguf, tmp_path), "lost")
    (tmp_path / tiny_gguf.name).unlink()
    site.route("lost", "a/x")
    assert site.who() == "a/x"
    site.daemon.call("RemoveModel", model="lost")


def test_a_spent_budget_falls_back_and_the_request_counts_once(site):
    name, web = site.key("a/*", "b/*", "c/*")
    quotas = f"[price *]\ninput = 1\n[quota dear]\nmodel = a/*\ncost_per_day = 0\n[quota {name}]\nkey = {name}\n"
    site.route("a/x", "b/x", "c/x", more=quotas + "concurrency = 1\n")
    fail(site.b)
    assert web.call(CHAT, chat(model="r")).json()["model"] == "c/x" and site.counts() == [0, 1, 1]
    usage = site.daemon.call("GetUsage", user=f"key:{name}", since="2000-01-01", until="2999-01-01")["usage"]
    assert sum(row["requests"] for row in usage) == 1
    site.route("a/x", "b/x", more="[quota none]\nmodel = r\nrequests_per_day = 0\n")
    error = site.refusal()
    assert error.name == "QuotaExceeded" and error.message.endswith("[b/x] the same") and site.who(model="a/x")


def test_a_fallback_leaves_its_place_at_the_first_backend(site):
    site.route("a/x", "b/x", more="[quota first]\nmodel = a/*\nconcurrency = 1\n")
    site.a.script(glitch(500))
    site.b.script("b", Hold())
    with closing(site.submit()) as call:
        read_until(call, "text")
        assert site.who() == "a/x"


def test_an_attempts_tokens_are_recorded_as_its_own(site):
    more = "[filter f]\ntype = match\nwords = falcon\n[rule all]\nfilters = f\n"
    site.route("a/x", "b/x", more=more + "[quota none]\nmodel = b/*\nrequests_per_day = 0\n")
    site.a.script(tool_call("ring", "{"), CUT)
    site.refusal(tools=TOOLS)
    (end,) = records(site.daemon, "end", last=1)
    first, second = end["notes"]["attempts"]
    assert first["prompt_tokens"] > 0 and first["output_tokens"] > 0 and "prompt_tokens" not in second
    assert (end["model"], end["prompt_tokens"]) == ("b/x", 0)


def test_an_open_breaker_is_skipped(site):
    with ScriptedProvider() as gone:
        gone.add_to(site.daemon, "dead", replace=True)
    site.route("dead/x", "b/x")
    wait_for(lambda: site.ask() and site.described()["backends"][0]["state"] == "down")
    (start, _) = site.records(site.ask())
    assert (start["model"], start["notes"]["skipped"]) == ("b/x", {"dead/x": "down"})
    site.route("dead/x")
    assert site.refusal().parameters["retry_after"] > 60


def test_a_backend_that_is_too_slow_gives_way(site):
    """The last one has nobody to give way to, so it may take longer."""
    site.route("slow/x timeout=0.05", "b/x timeout=0.01")
    site.b.script(Hold(0.1), "late")
    with ScriptedProvider() as slow:
        slow.respond = lambda request: Hold()
        slow.add_to(site.daemon, "slow")
        answer = site.ask()
    assert answer.text == "late"
    assert site.records(answer)[-1]["notes"]["attempts"][0]["error"] == "io.llmd.TimedOut"


def test_a_stream_is_kept_alive_while_a_backend_is_awaited(site):
    site.route("a/x", "b/x", more="[http]\nkeep_alive = 1\n")
    hold = Hold()
    site.a.script(hold, glitch(503))
    with closing(site.web.send(CHAT, chat(model="r", stream=True))) as connection:
        response = connection.getresponse()
        assert response.status == 200 and response.readline()
        hold.release()
        assert b'"model":"b/x"' in response.read()


def test_a_caller_who_leaves_is_not_sent_on(site):
    site.route("a/x timeout=1h", "b/x")
    hold = Hold()
    site.a.script(hold)
    with closing(site.submit()):
        assert hold.reached.wait(60)
    wait_for(lambda: records(site.daemon, "start", "end")[-1].get("outcome") == "cancelled")
    assert site.counts() == [1, 0, 0]


def test_a_running_request_keeps_its_route_but_not_a_lost_grant(site):
    site.route("a/x", "b/x", "c/x")
    name, web = site.key("a/*", "b/*", "c/*")
    hold = Hold()
    site.a.script(hold, glitch(500))
    with closing(web.send(CHAT, chat(model="r"))) as connection:
        assert hold.reached.wait(60)
        set_policy(site.daemon, "")
        site.daemon.llmctl("revoke", "key", name, "b/*")
        hold.release()
        assert json.load(connection.getresponse())["model"] == "c/x"
    assert site.refusal().name == "NotFound"


def test_when_all_fail_the_error_tells_of_each(site):
    site.route("gone", "a/x", "b/x", "c/x")
    site.a.script(glitch(429, "Slow down.", {"Retry-After": 50}))
    site.b.script(glitch(503, "Away. " + "é" * 490, {"Retry-After": 20}))
    site.c.script(glitch(404, "No such model."))
    reply = site.web.call(CHAT, chat(model="r", stream=True))
    message = reply.error(429)["message"]
    assert reply.headers["Retry-After"] == "20"
    assert all(words in message for words in ["[a/x]", "Slow down.", "Away. é", "No such model.", "[gone] model"])


def test_embeddings_stay_in_one_space(site):
    def embed():
        return site.who(None, task="embed", input=["x"])

    site.b.respond = lambda request: whole({"data": [{"index": 0, "embedding": [1.0, 0.0]}]})
    fail(site.a)
    assert "gets no embeddings" in site.route("m", "a/e", "e")[0]
    assert "[e] its vectors are not declared" in refusal(embed).message
    site.route("gone", "e")
    assert refusal(embed).name == "Unsupported"
    site.route("a/e space=one", "e space=two", "b/e space=one")
    assert embed() == "b/e"
    site.route("m", "e", "b/e", "choose = weight")
    assert [embed(), embed()] == ["e", "e"]


def test_a_grant_of_a_route_gives_its_local_models_and_only_through_it(site):
    site.route("a/x", "m")
    name, web = site.key("r")
    assert web.call(CHAT, chat(model="r")).json()["model"] == "m"
    assert [model["id"] for model in web.call("/v1/models").json()["data"]] == ["r"]
    assert web.call(CHAT, chat(model="m")).status == 403 and web.call("/api/ps").json()["models"] == []
    message = web.call(CHAT, chat(letters(1, 700), model="r")).error(400)["message"]
    assert f"llmctl grant key {name} a/x" in message and site.counts() == [0, 0, 0]
    site.daemon.llmctl("grant", "key", name, "a/x")
    assert web.call(CHAT, chat(model="r")).json()["model"] == "a/x"


@pytest.mark.parametrize(
    ("rule", "through", "direct"),
    [
        ("", None, []),
        ("allow = r", "secret", []),
        ("allow = *, !secret", "m", ["m"]),
        ("allow = r*", None, []),
        ("allow = r\ndeny = secret", "m", []),
        ("allow = r, a/*\ndeny = a/*", "secret", []),
        ("allow = *, a/*\ndeny = r", None, ["a/x", "secret", "m"]),
        ("allow = *, a/*\nonly = r", "a/x", []),
        ("allow = *, a/*\nonly = m", "m", ["m"]),
        ("model = r\nallow = a/*", "a/x", []),
    ],
)
def test_what_a_rule_gives(site, rule, through, direct):
    name, web = site.key("e")
    site.route("a/x", "secret", "m", more=f"[rule it]\nkey = {name}\n{rule}")
    reply = web.call(CHAT, chat(model="r"))
    explained = site.daemon.call("ExplainPolicy", model="r", subject={"key": name})
    listed = [model["id"] for model in web.call("/v1/models").json()["data"]]
    assert ("r" in listed) == explained["allowed"] == bool(through)
    if through:
        assert reply.json()["model"] == explained["backend"] == through
    else:
        assert reply.error(403)["message"] == explained["refusal"] and "may not use 'r'" in explained["refusal"]
    assert [model for model in ["a/x", "secret", "m"] if web.call(CHAT, chat(model=model)).status == 200] == direct


def test_a_conversation_stays_and_new_ones_spread(site):
    site.route("a/talk", "b/talk", "choose = weight")
    talks = [[{"role": "system", "content": "Be brief."}, user(f"Topic {i}")] for i in range(4)]
    homes = [site.ask(talk).text for talk in talks]
    assert sorted(homes) == list("aabb")
    for turn in range(3):
        for i in (0, 2, 1, 3):
            talks[i] += [assistant(homes[i]), user(f"More {turn}")]
            assert site.ask(talks[i]).text == homes[i]
    assert {site.ask(talks[0], cache_salt=f"other {i}").text for i in range(2)} == {"a", "b"}


@pytest.mark.parametrize(
    ("lines", "more", "home"), [([], "", "b"), (["sticky = 0"], "", "a"), ([], "[routes]\nsticky_size = 0", "a")]
)
def test_a_conversation_stays_where_it_fell_back(site, lines, more, home):
    site.route("a/x", "b/x", *lines, more=more)
    site.a.script(glitch(500))
    assert site.ask().text == "b"
    assert site.ask([user("Hi"), assistant("b"), user("And?")]).text == home
    assert site.ask().text == "a"


def test_llmctl_route(site):
    site.route("a/cli timeout=30s", "b/cli", "gone", "cache = exact")
    site.a.script(glitch(500))
    answer = json.loads(site.daemon.llmctl("run", "r", "Hi", "--json").stdout)
    assert (answer["model"], answer["route"], answer["text"]) == ("b/cli", "r", "b")
    rows = [line.split() for line in site.daemon.llmctl("route").stdout.splitlines()]
    assert rows[1:4] == [
        ["r", "order", "a/cli", "ready", "0", "0", "1", "(Unavailable)", "timeout=30"],
        ["b/cli", "ready", "0", "1", "0"],
        ["gone", "missing", "0", "0", "0"],
    ]
    assert rows[-1][:2] == ["r", "exact"]
    assert json.loads(site.daemon.llmctl("route", "list", "r", "--json").stdout) == [site.described()]
    assert "no route named 'x'" in site.daemon.llmctl("route", "list", "x", check=False).stderr


@needs_root
def test_others_see_only_their_routes_and_no_counts(site):
    stranger = Identity(61101)
    site.route("a/x", "m", more=f"[route s]\nbackend = a/x\n[rule it]\nuser = {stranger.uid}\nallow = r, s")
    (route,) = site.daemon.call("ListRoutes", identity=stranger)["routes"]
    assert [(backend["allowed"], "answers" in backend) for backend in route["backends"]] == [
        (False, False),
        (True, False),
    ]
    assert refusal(site.daemon.call, "ListRoutes", route="s", identity=stranger).name == "NotFound"
    assert refusal(site.daemon.call, "ClearCache", identity=stranger).name == "PermissionDenied"


def test_local_only_holds_for_every_name(site):
    site.route("a/x", "c/x", more="[model secret]\nrpc = 127.0.0.1:1\n")
    assert site.who(local_only=True) == "c/x"
    for model in ["a/x", "secret"]:
        error = site.refusal(model=model, local_only=True)
        assert error.name == "PermissionDenied" and "local-only" in error.message
    fail(site.c)
    assert "[a/x] the request is local-only" in site.refusal(local_only=True).message
    assert site.refusal(local_only="yes").name == "InvalidRequest"
    for command in [("run", "a/x", "Hi"), ("embed", "a/x", "Hi"), ("rerank", "a/x", "Hi", "Ho")]:
        assert "local-only" in site.daemon.llmctl(*command, "--local-only", check=False).stderr
    assert site.daemon.llmctl("embed", "e", "Hi", "--local-only").stdout.startswith("[")
    assert site.a.requests == []


OTHER_TASKS = {
    "/v1/embeddings": {"input": "Hi"},
    "/api/embed": {"input": "Hi"},
    "/v1/rerank": {"query": "Hi", "documents": ["Ho"]},
    "/v1/messages/count_tokens": {"messages": [user("Hi")]},
}


@pytest.mark.parametrize("path", DIALECTS | OTHER_TASKS)
def test_local_only_over_http(shared_site, path):
    def status(headers=None, **fields):
        body = (DIALECTS | OTHER_TASKS)[path] | {"model": "a/x"} | fields
        return shared_site.web.call(path, body, headers).status

    site = shared_site.reset()
    assert status({"x-llmd-local-only": "True"}, local_only=False) == status(local_only=True) == 403
    assert status({"X-Llmd-Local-Only": "0"}, metadata={"local_only": "true"}) == 403
    assert status(options={"local_only": 1}) == 403
    assert [status({"X-Llmd-Local-Only": value}) for value in ["", "ture", "no,"]] == [400] * 3
    assert [status(local_only=value) for value in ["please", 2, [], {}]] == [400] * 4
    assert site.a.requests == []
    if path in DIALECTS:
        assert status({"X-Llmd-Local-Only": "no"}, local_only=False) == 200


def test_another_llmd_on_this_machine_is_told(site, start_daemon):
    node = start_daemon("[route r]\nbackend = a/x\nbackend = c/x\ncache = exact\n", arguments=LISTEN)
    site.a.add_to(node, "a")
    site.c.add_to(node, "c", local=True)
    site.daemon.call("AddProvider", name="node", url=Web(node).url, preset="llmd", local=True)
    assert [site.ask(model="node/r", local_only=True).text, site.ask("Ho", model="node/r").text] == ["c", "a"]
    for use in ["use", "bypass", "refresh"]:
        site.ask("Ho", model="node/r", response_cache=use)
    assert site.counts() == [3, 0, 1]
    site.route("node/r", "private = local")
    assert [site.ask(PRIVATE).text, site.ask("Hey").text] == ["c", "a"]
    site.route("node/r private=yes", "private = local")
    assert site.ask(PRIVATE + " Now.").text == "a"


def test_a_second_header_cannot_take_local_only_back(site):
    body = json.dumps(chat(model="a/x")).encode()
    with closing(site.web.connect()) as connection:
        connection.putrequest("POST", CHAT)
        for name, value in [("X-Llmd-Local-Only", "no"), ("X-Llmd-Local-Only", "yes"), ("Content-Length", len(body))]:
            connection.putheader(name, value)
        connection.endheaders(body)
        assert connection.getresponse().status == 403


@pytest.mark.parametrize(
    "settings",
    ["type = match\nwords = Hi\ninput = all", "type = external\nsocket = nowhere.sock"],
    ids=["block", "fail"],
)
def test_a_fallback_is_no_way_around_a_filter(site, settings):
    site.route("a/x", "b/x", more=f"[filter f]\n{settings}\n[rule it]\nmodel = a/x\nfilters = f\n")
    assert site.refusal().message.startswith("the filter 'f'") and site.counts() == [0, 0, 0]
