"""Rules about users, keys, models and times, under real uids and on every entry."""

import itertools
import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from harness import CallError, letters, needs_root, refusal, user
from people import ADA, ADMIN, GRACE, LAB, MEMBER, OWNER, RESEARCHER, STRANGER, running_site, set_policy, visible
from web import CHAT, Web, chat

pytestmark = needs_root

ZONE = "CET-1CEST,M3.5.0,M10.5.0/3"


@pytest.fixture(scope="module")
def site(prefix, scratch, tiny_gguf):
    with running_site(prefix, scratch, tiny_gguf, env={"TZ": ZONE}) as daemon:
        daemon.keys = {
            name: daemon.call("CreateKey", name=name, delegate=name.startswith("web"))["secret"]
            for name in ("ci", "grace", "web", "web2")
        }
        yield daemon


@pytest.fixture
def daemon(site):
    set_policy(site, "")
    yield site
    for grant in site.call("ListGrants")["grants"]:
        site.call("RemoveGrant", grant=grant)


@pytest.fixture
def upstream(daemon, provider):
    provider.models = ["a", "b"]
    provider.add_to(daemon)
    yield provider
    daemon.call("RemoveProvider", name="up")


def why_not(daemon, identity, model="m"):
    """The refusal of a real request, or None. An explanation must say the same."""
    try:
        daemon.ask("Hi", model=model, max_tokens=1, identity=identity)
        message = None
    except CallError as error:
        assert error.name == "PermissionDenied", error
        message = error.message
    assert daemon.call("ExplainPolicy", model=model, identity=identity).get("refusal") == message
    return message


def listed(web, headers=None):
    return [model["id"] for model in web.call("/v1/models", headers=headers).json()["data"]]


def explain(daemon, *arguments, **options):
    return json.loads(daemon.llmctl("policy", "explain", "--json", *arguments, **options).stdout)


def origin(daemon, line):
    return f"{daemon.home}/conf.d/policy.conf:{line}"


def test_a_denial_names_its_rule_on_every_entry_and_route(daemon):
    set_policy(daemon, "[rule open]\nallow = *\n\n[rule no lab]\ngroup = lab\ndeny = M\n[rule ci]\nkey = ci\ndeny = m")
    reason = f"may not use 'm': [rule no lab] at {origin(daemon, 4)} denies it"
    assert why_not(daemon, GRACE) == f"user grace {reason}"
    assert daemon.llmctl("run", "m", "Hi", identity=GRACE, check=False).stderr == f"llmctl: user grace {reason}\n"

    bodies = {
        CHAT: chat(),
        "/v1/messages": chat(),
        "/v1/messages/count_tokens": {"model": "m", "messages": [user("Hi")]},
        "/v1/responses": {"model": "m", "input": "Hi"},
        "/v1/completions": {"model": "m", "prompt": "Hi"},
        "/v1/embeddings": {"model": "m", "input": "Hi"},
        "/api/generate": {"model": "m", "prompt": "Hi"},
        "/api/show": {"model": "m"},
    }
    for unix in (True, False):
        for path, body in bodies.items():
            reply = Web(daemon, unix, GRACE).call(path, body)
            assert reply.status == 403 and reason in reply.text, path
        assert Web(daemon, unix, ADA).call(CHAT, chat()).status == 200
        assert f"[rule ci] at {origin(daemon, 7)}" in Web(daemon, unix, key=daemon.keys["ci"]).call(CHAT, chat()).text
        assert Web(daemon, unix, GRACE, daemon.keys["web"]).call(CHAT, chat()).status == 200


@pytest.mark.parametrize("order", [1, -1])
def test_deny_wins_over_grants_groups_admins_and_later_rules(daemon, order):
    daemon.llmctl("grant", "user", "ada", "m")
    set_policy(daemon, "".join(["[rule yes]\nallow = m\n", "[rule no]\ndeny = m\n"][::order]))
    for identity in (ADA, STRANGER, MEMBER, ADMIN, OWNER, None):
        assert "[rule no]" in why_not(daemon, identity)
    assert why_not(daemon, ADMIN, "small") is None


def test_lists_details_engines_and_the_default_follow_the_decision(daemon):
    for model in ("m", "small"):
        daemon.call("LoadModel", model=model)
    set_policy(daemon, "[rule lab]\ngroup = lab\nonly = label:safe")
    assert visible(daemon, GRACE) == listed(Web(daemon, identity=GRACE)) == ["small"]
    assert [engine["model"] for engine in daemon.call("ListEngines", identity=GRACE)["engines"]] == ["small"]
    for method in ("ShowModel", "LoadModel"):
        assert "allows only label:safe" in refusal(daemon.call, method, model="m", identity=GRACE).message
    assert daemon.ask("Hi", max_tokens=1, identity=GRACE).events[0]["model"] == "small"
    assert [daemon.call("ListModels", identity=who)["default"] for who in (GRACE, MEMBER)] == ["small", "m"]

    set_policy(daemon, "[rule closed]\ndeny = *")
    assert "[rule closed]" in refusal(daemon.ask, "Hi", identity=GRACE).message
    assert "'m'" not in refusal(daemon.ask, "Hi", identity=STRANGER).message


def test_only_allows_nothing_by_itself(daemon):
    set_policy(daemon, "[rule r]\nonly = label:safe")
    assert "llmctl grant" in why_not(daemon, ADA, "small")


def test_no_other_name_of_a_model_escapes_a_rule(daemon):
    daemon.llmctl("alias", "chat", "m")
    set_policy(daemon, "[rule r]\ndeny = m")
    for name in ("chat", "M", "m:latest", "hf.co/m"):
        assert "may not use 'm'" in why_not(daemon, MEMBER, name)
    daemon.llmctl("rm", "chat")


def test_an_admin_still_manages_a_model_that_they_may_not_use(daemon, tiny_gguf):
    set_policy(daemon, "[rule r]\ndeny = *")
    assert daemon.add_model(tiny_gguf, "new")["name"] == "new"
    daemon.llmctl("rm", "new")


@pytest.mark.parametrize(
    "condition, expected",
    [
        ("user = ada, 61101", {ADA, STRANGER}),
        ("user = gr*", {GRACE}),
        ("user = ADA", set()),
        ("user = !ada, !61101", {GRACE, RESEARCHER}),
        (f"group = {LAB}", {GRACE, RESEARCHER}),
        ("group = lab, !llm", {RESEARCHER}),
        ("group = lab\nuser = grace, ada", {GRACE}),
        ("key = *", set()),
        ("key = !*\nmodel = label:SAFE", {ADA, STRANGER, GRACE, RESEARCHER}),
        ("model = !sm*", set()),
    ],
)
def test_conditions(daemon, condition, expected):
    people = (ADA, STRANGER, GRACE, RESEARCHER)
    set_policy(daemon, f"[rule all]\nallow = *\n[rule r]\n{condition}\ndeny = *")
    assert {who for who in people if "small" not in visible(daemon, who)} == expected
    set_policy(daemon, f"[rule r]\n{condition}\nallow = small")
    assert {who for who in people if "small" in visible(daemon, who)} == expected | {GRACE}


def test_labels_add_up(daemon):
    labels = "[models]\nlabels = local\n[model *]\nlabels = any, new\n[model s*]\nlabels = !NEW, any\n"
    set_policy(daemon, labels + "[rule r]\ndeny = label:n*")
    assert daemon.call("ShowModel", model="small")["model"]["labels"] == ["local", "safe", "any"]
    assert "local, safe, any" in daemon.llmctl("show", "small").stdout
    assert visible(daemon, MEMBER) == ["small"]


def test_a_providers_model_must_be_spelled_out(daemon, upstream):
    labels = "[models]\nlabels = local\n[model up/a]\nlabels = safe\n"
    set_policy(daemon, labels + "[rule r]\nallow = *, label:safe, u*, ??/a, */*, !up/b")
    assert visible(daemon, ADA) == ["m", "small"] and "llmctl grant" in why_not(daemon, ADA, "up/a")

    set_policy(daemon, labels + "[rule r]\nuser = ada\nmodel = label:safe\nallow = UP/*")
    assert visible(daemon, ADA) == ["up/a"] and why_not(daemon, ADA, "up/b")
    upstream.script("Hello")
    assert why_not(daemon, ADA, "up/a") is None and len(upstream.requests) == 1
    assert daemon.call("ShowModel", model="up/a", identity=ADA)["model"]["labels"] == ["safe"]

    set_policy(daemon, labels + "[rule r]\nonly = label:local")
    assert "[rule r]" in why_not(daemon, None, "UP/A") and len(upstream.requests) == 1


def test_an_end_user_is_never_taken_for_a_unix_user_or_another_end_user(daemon):
    def refused(key, end_user=None):
        web, headers = Web(daemon, key=daemon.keys[key]), {"X-OpenWebUI-User-Id": end_user} if end_user else {}
        status = web.call(CHAT, chat(), headers).status
        assert status in (200, 403) and ("m" in listed(web, headers)) == (status == 200)
        return status == 403

    set_policy(daemon, f"[rule r]\nuser = grace, {GRACE.uid}, *a*\ndeny = m")
    assert why_not(daemon, GRACE) and not any([refused("web", "grace"), refused("web", "61106"), refused("grace")])

    set_policy(daemon, "[rule r]\nuser = key:web/grace, key:*/bo?\ndeny = m")
    assert refused("web", "grace") and refused("web2", "bob") and not why_not(daemon, GRACE)
    assert not any([refused("web"), refused("web2", "grace"), refused("web", "x/bob"), refused("ci", "bob")])
    assert Web(daemon, key=daemon.keys["web"]).call(CHAT, chat(user="grace")).status == 403
    assert not explain(daemon, "m", "--key", "web", "--end-user", "grace")["allowed"]


@pytest.mark.parametrize("name, condition", [("passwd", "user = ada"), ("group", "group = lab")])
def test_a_failing_user_database_frees_nobody_from_a_denial(daemon, name, condition):
    set_policy(daemon, f"[rule all]\nallow = m\n[rule r]\n{condition}\ndeny = m")
    assert why_not(daemon, STRANGER) is None
    (daemon.home.parent / name).chmod(0o600)
    try:
        assert f"cannot tell whether this caller meets its condition '{condition.split()[0]}'" in why_not(
            daemon, STRANGER
        )
    finally:
        (daemon.home.parent / name).chmod(0o644)


def test_a_class_that_is_too_high_is_lowered_and_reported(daemon):
    def runs_in(asked, **request):
        return daemon.ask("Hi", max_tokens=1, **{"class": asked}, **request).events[0]["class"]

    set_policy(
        daemon,
        "[rule all]\nmax_class = Normal\n[rule admins]\ngroup = llm-admin\nmax_class = interactive\n"
        "[rule batch]\nmodel = small\nmax_class = background",
    )
    classes = ["interactive", "normal", "background"]
    assert [runs_in(asked, identity=GRACE) for asked in classes] == ["normal", "normal", "background"]
    assert [runs_in(asked, identity=ADMIN) for asked in classes] == classes
    assert runs_in(None, model="small", identity=ADMIN) == "background"

    web, tier = Web(daemon, identity=GRACE), {"service_tier": "priority"}
    assert web.call(CHAT, chat(**tier)).json()["service_tier"] == "default"
    assert {event["service_tier"] for event in web.call(CHAT, chat(stream=True, **tier)).events()} == {"default"}
    assert web.call("/v1/messages", chat(**tier)).json()["usage"]["service_tier"] == "standard"
    body = {"model": "small", "input": "Hi", "max_output_tokens": 16} | tier
    assert web.call("/v1/responses", body).json()["service_tier"] == "flex"


def test_a_shared_cache_domain(daemon):
    def cached(identity, model):
        return daemon.ask(letters(7, 300), model=model, max_tokens=1, identity=identity).usage["cached_tokens"] > 150

    set_policy(daemon, "[rule team]\ngroup = llm\nmodel = small\ncache_domain = team")
    assert [cached(who, "small") for who in (MEMBER, GRACE, ADMIN)] == [False, True, False]
    assert [cached(who, "m") for who in (MEMBER, GRACE)] == [False, False]


def test_hiding_the_program_gains_nothing(daemon):
    """Under random rules, a caller over TCP gets no more than any program that it could be."""
    classes = ["interactive", "normal", "background"]
    effects = [f"{verb} = {models}" for verb in ("allow", "deny", "only") for models in ("m", "label:safe")]
    effects += [f"max_class = {name}" for name in classes] + [f"weight = {weight}" for weight in (0.5, 2, 4)]
    effects += [f"{name} = {value}" for name in ("watermark", "audit_content") for value in ("yes", "no")]
    effects += ["cache_domain = a", "cache_domain = b", "secret_tools = t"]
    conditions = ["", "sandboxed = yes", "sandboxed = no", "unit = a", "unit = !a", "unit = a\nsandboxed = yes"]
    programs = [{"sandboxed": s, "unit": u} for s, u in itertools.product([True, False], "ab")]
    choose, n_compared = random.Random(5).choice, 0

    for _ in range(60):
        rules = [f"[rule r{i}]\n{choose(conditions)}\n{choose(effects)}\n" for i in range(6)]
        set_policy(daemon, "".join(rules))
        hidden = daemon.call("ExplainPolicy", model="m", subject={"user": "grace", "tcp": True})
        shown = [daemon.call("ExplainPolicy", model="m", subject={"user": "grace"} | program) for program in programs]
        assert hidden["allowed"] == all(reply["allowed"] for reply in shown), rules
        for reply in shown if hidden["allowed"] else []:
            ours, theirs = hidden["terms"], reply["terms"]
            assert classes.index(ours["max_class"]) >= classes.index(theirs["max_class"]), rules
            assert ours["weight"] <= theirs["weight"] and set(ours["secret_tools"]) <= set(theirs["secret_tools"]), (
                rules
            )
            assert ours["watermark"] >= theirs["watermark"] and ours["audit_content"] >= theirs["audit_content"], rules
            assert ours.get("cache_domain") in (None, theirs.get("cache_domain")), rules
            n_compared += ours != theirs
    assert n_compared > 20


@pytest.mark.parametrize(
    "hours, inside, outside",
    [
        ("9:00-17:00", ["Mon 09:00", "Sun 16:59"], ["Mon 08:59", "Mon 17:00"]),
        ("Fri 22:00-06:00", ["Fri 22:00", "Sat 05:59"], ["Fri 05:00", "Sat 06:00", "Sat 23:00"]),
        ("sunday 23:00 \u2013 01:00", ["Mon 00:59"], ["Sun 00:30", "Mon 01:00"]),
        ("Sat-Mon", ["Sat 00:00", "Sun 12:00", "Mon 23:59"], ["Fri 23:59", "Tue 00:00"]),
        ("Mon,Wed 08:00-12:00, 13:00-24:00", ["Mon 08:00", "Wed 23:59"], ["Wed 12:30", "Tue 09:00", "Thu 00:00"]),
        ("Mon..Fri 08:00-12:00, Sat 14:00-15:00", ["Thurs 08:00", "Sat 14:00"], ["Sat 08:00", "Fri 14:00"]),
        ("Sat; 22:00-23:00", ["Sat 12:00", "Tue 22:30"], ["Tue 12:00"]),
        ("!Mon-Fri 09:00-17:00", ["Sat 12:00", "Mon 17:00"], ["Mon 09:00"]),
        ("12:00-13:00", ["2027-01-10T11:00Z", "2027-07-10T10:00:00Z", "2027-07-10 12:59"], ["2027-07-10T11:00Z"]),
        ("02:00-03:00", ["2027-10-31T00:30Z", "2027-10-31T01:30Z"], ["2027-03-28T00:59Z", "2027-03-28T01:00Z"]),
    ],
)
def test_hours_are_on_the_daemons_clock(daemon, hours, inside, outside):
    set_policy(daemon, f"[rule r]\ntime = {hours}\ndeny = *")
    denied = [time for time in inside + outside if not daemon.call("ExplainPolicy", model="m", time=time)["allowed"]]
    assert denied == inside


def test_a_real_request_is_judged_by_the_time_that_it_comes(daemon):
    now = datetime.fromisoformat(daemon.call("ExplainPolicy")["time"])
    assert abs(now - datetime.now(UTC)) < timedelta(minutes=10) and now.utcoffset() >= timedelta(hours=1)
    hours = f"{now - timedelta(hours=3):%a %H:%M}-{now + timedelta(hours=3):%H:%M}"
    set_policy(daemon, f"[rule now]\ntime = {hours}\ndeny = m\n[rule else]\ntime = !{hours}\ndeny = small")
    assert "[rule now]" in why_not(daemon, MEMBER) and why_not(daemon, MEMBER, "small") is None


EXPLAINED = """\
[rule lab]
group = lab
allow = *
weight = 2

[rule boxed]
sandboxed = yes
only = label:safe
max_class = normal

[rule confined]
security_label = firefox, user_u:*:s0:c1,c2
user = ada
deny = *
"""


def test_explain_for_others(daemon):
    set_policy(daemon, EXPLAINED)
    daemon.llmctl("grant", "user", "ada", "sm*")
    reply = explain(daemon, "small", "--group", "lab", "--tcp")
    assert reply["decided_by"] == f"[rule lab] at {origin(daemon, 1)}" and reply["labels"] == ["safe"]
    assert (reply["terms"]["weight"], reply["terms"]["max_class"]) == (2, "normal")
    assert [(rule["matches"], rule.get("condition"), rule.get("effect")) for rule in reply["rules"]] == [
        ("yes", None, "allow"),
        ("maybe", "sandboxed", None),
        ("no", "user", None),
    ]

    for arguments, basis in [
        ("small --user ada --security-label other", "grant user ada sm*"),
        ("small --user ada --security-label firefox", "[rule confined]"),
        ("small --user ada --security-label user_u:user_r:user_t:s0:c1,c2", "[rule confined]"),
        ("m --user grace", "group llm"),
        ("m --user grace --sandboxed", "[rule boxed]"),
        ("m --user 61101", "no grant"),
        ("m --user 61101 --group lab", "[rule lab]"),
        ("m --user root", "admin"),
        ("m --key ci", "[rule boxed]"),
        ("--key ci", "key ci"),
    ]:
        assert explain(daemon, *arguments.split())["decided_by"].startswith(basis), arguments

    text = daemon.llmctl("policy", "explain", "m", "--user", "grace", "--tcp").stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert lines[0].startswith("Refused: user grace may not use 'm': [rule boxed]") and "over TCP" in lines[0]
    assert {"sandboxed unknown", f"boxed maybe (sandboxed is unknown) deny {origin(daemon, 6)}"} <= set(lines)
    assert "weight 2" in " ".join(daemon.llmctl("policy", "explain", "small", "--user", "grace").stdout.split())
    assert "sandboxed = yes | only = label:safe" in daemon.llmctl("policy", "list").stdout


def test_others_see_only_their_own_part_of_the_policy(daemon):
    set_policy(daemon, "[rule hers]\nuser = ada\nallow = m\n[rule secret]\nuser = grace\ndeny = m")
    reply = explain(daemon, "m", "--time", "Sat 12:00", identity=ADA)
    assert [rule["name"] for rule in reply["rules"]] == ["hers"] and reply["subject"]["user"] == "ada"
    for arguments in (["policy", "explain", "--user", "grace"], ["policy", "explain", "--tcp"], ["policy"], ["reload"]):
        assert "only admins may" in daemon.llmctl(*arguments, identity=MEMBER, check=False).stderr


@pytest.mark.parametrize(
    "arguments, reason",
    [
        ("explain absent", "'absent' not found"),
        ("explain --user nobody-here", "no user named 'nobody-here'"),
        ("explain --group nobody-here", "no group named 'nobody-here'"),
        ("explain --key absent", "no key named 'absent'"),
        ("explain --key ci --user ada", "a key has no Unix user"),
        ("explain --key ci --sandboxed", "knows nothing about the program"),
        ("explain --key ci --end-user ada", "no delegate"),
        ("explain --end-user ada", "belongs to a delegate key"),
        ("explain --time 25:00", "'time' must be like 14:30"),
        ("explain --time 1969-01-01T00:00Z", "'time' must be like 14:30"),
        ("list --user ada", "usage: llmctl policy"),
        ("explian m", "usage: llmctl policy"),
    ],
)
def test_a_question_with_a_mistake(daemon, arguments, reason):
    result = daemon.llmctl("policy", *arguments.split(), check=False)
    assert result.returncode == 1 and reason in result.stderr and result.stderr.count("\n") == 1


def test_a_grant_by_label_follows_the_labels_of_local_models(daemon, upstream):
    assert "gives the label 'saef'" in daemon.llmctl("grant", "user", "ada", "label:saef", check=False).stderr
    daemon.llmctl("grant", "user", "ada", "label:safe")
    assert visible(daemon, ADA) == ["small"] and why_not(daemon, ADA, "small") is None and why_not(daemon, ADA)

    set_policy(daemon, "[model *]\nlabels = safe")
    assert visible(daemon, ADA) == ["m", "small"] and why_not(daemon, ADA, "up/a")
    daemon.llmctl("revoke", "user", "ada", "label:SAFE")
    assert visible(daemon, ADA) == []


@pytest.mark.parametrize("model", ["!m*", "m*,small"])
def test_a_grant_takes_no_list(daemon, model):
    assert "one name or pattern" in daemon.llmctl("grant", "user", "ada", model, check=False).stderr
