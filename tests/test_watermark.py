"""Watermarks and `llmctl trace`. The sampling's statistics are in the unit tests, and bench/watermark.py measures.

Keys here differ on every run, so a text that must name nobody does so with a chance of one in a million."""

import base64
import ctypes
import ctypes.util
import hashlib
import json
import re
import sqlite3
import textwrap
from contextlib import closing
from datetime import UTC, datetime

import pytest
import tiny
from auditing import records
from harness import Identity, is_sanitized, letters, needs_root, refusal, wait_for
from web import CHAT, ONE_THREAD, Web, chat, stalled

RULES = "[rule all]\nwatermark = yes\n[rule exempt]\nkey = plain\nwatermark = no\n"
# Hot enough for the tiny model to have a real choice at each token.
FREE = {"temperature": 2, "top_k": 40, "top_p": 1, "max_tokens": 300, "ignore_eos": True}


def today():
    return datetime.now(UTC).date().isoformat()


def within_a_day(function):
    """Keys change at midnight."""
    while True:
        day, result = today(), function()
        if day == today():
            return day, result


def named(daemon, text, **parameters):
    return [(match["user"], match["day"]) for match in daemon.call("Trace", text=text, **parameters)["matches"]]


def execute(daemon, statement, rows=((),)):
    with closing(sqlite3.connect(daemon.home / "llmd.db")) as database, database:
        database.executemany(statement, rows)


class Site:
    def __init__(self, daemon):
        self.daemon, self.clients = daemon, {}

    def write(self, key, **fields):
        if key not in self.clients:
            self.clients[key] = Web(self.daemon, unix=True, key=self.daemon.call("CreateKey", name=key)["secret"])
        return self.clients[key].call(CHAT, chat(**FREE | fields)).json()["choices"][0]["message"]["content"]

    def users(self, text):
        return [user for user, _ in named(self.daemon, text)]


@pytest.fixture(scope="module")
def flat_gguf(scratch):
    """All its logits are exactly 0, so rounding, which differs with batches and the cache, cannot tip a choice."""
    checkpoint = tiny.build("qwen2")
    checkpoint.tensors["model.norm.weight"] = checkpoint.tensors["model.norm.weight"] * 0
    return checkpoint.write_gguf(scratch / "flat.gguf")


@pytest.fixture(scope="module")
def site(start_module_daemon, tiny_gguf, flat_gguf):
    daemon = start_module_daemon(ONE_THREAD + RULES)
    daemon.add_model(tiny_gguf)
    daemon.add_model(flat_gguf, "flat")
    daemon.call("SetAlias", alias="default", model="m")
    return Site(daemon)


@pytest.mark.skipif(is_sanitized(), reason="other tests take the same paths with fewer users")
def test_each_text_names_its_user_and_day(site):
    day, texts = within_a_day(lambda: {f"key:user{n}": site.write(f"user{n}") for n in range(8)})
    for user, text in texts.items():
        assert named(site.daemon, text) == [(user, day)]

    report = site.daemon.call("Trace", text=site.write("plain"))
    assert report["matches"] == [] and report["candidates"] >= 8 and report["p_value"] > report["threshold"] == 1e-6


@pytest.mark.skipif(is_sanitized(), reason="the tiny model takes the same paths")
def test_a_real_model_is_traced(start_tiny, smollm):
    daemon = start_tiny(RULES, model=smollm)
    answer = daemon.ask(prompt="Once upon a time", **FREE | {"max_tokens": 80})
    (match,) = daemon.call("Trace", text=textwrap.fill(answer.text, 30))["matches"]
    assert match["model"] == "m" and match["account"].startswith("uid:")
    assert "marked_tokens" not in answer.usage


def test_answers_differ_unless_a_seed_is_given_which_keeps_the_mark(site):
    assert site.write("ann")[:100] != site.write("ann")[:100]
    fields = {"model": "flat", "seed": 7, "max_tokens": 800}
    _, (first, again) = within_a_day(lambda: [site.write("ann", **fields) for _ in range(2)])
    assert first == again != site.write("plain", **fields)
    assert site.users(first) == ["key:ann"]


@pytest.mark.parametrize("fields", [{"temperature": 0}, {"top_k": 1}, {"max_tokens": 3, "seed": 1}])
def test_without_a_choice_or_at_the_start_nothing_changes(site, fields):
    fields = {"model": "flat", "max_tokens": 60} | fields
    assert site.write("ann", **fields) == site.write("plain", **fields)


def test_the_mark_stays_within_a_grammar_and_top_k(site):
    pattern = "([0-9]{12} forced: ){50}"
    fields = FREE | {"model": "flat", "format": {"type": "regex", "regex": pattern}, "max_tokens": 2000}
    answer = site.daemon.ask("Hi", **fields)
    assert re.fullmatch(pattern, answer.text) and answer.usage["steps"] < answer.usage["output_tokens"]
    assert len(site.users(answer.text)) == 1

    answer = site.daemon.ask("Hi", logprobs=8, **FREE | {"top_k": 8, "ignore_eos": False})
    assert answer.logprobs and all(item["id"] in [top["id"] for top in item["top"]] for item in answer.logprobs)


def test_speculation_does_not_change_a_marked_answer(start_tiny, flat_gguf):
    daemon = start_tiny(RULES + "[model slow]\nspeculate = no\n", model=flat_gguf)
    daemon.add_model(flat_gguf, "slow")
    # One choice, and then a run that the drafter learns. Asking for log-probabilities keeps it from being forced.
    fields = FREE | {"format": {"type": "regex", "regex": "([bcdf]0123456789012){40}"}, "logprobs": 0, "seed": 3}
    _, (fast, slow) = within_a_day(lambda: [daemon.ask("Hi", model=model, **fields) for model in ["m", "slow"]])
    assert fast.text == slow.text and fast.usage["steps"] < slow.usage["steps"]


@needs_root
def test_a_rule_picks_real_users_and_only_admins_trace(start_tiny):
    daemon = start_tiny("[rule one]\nuser = 41001\nwatermark = yes\n")
    marked, other = Identity(41001), Identity(41002)
    for identity in [marked, other]:
        daemon.llmctl("grant", "user", str(identity.uid), "m")
    day, text = within_a_day(lambda: daemon.ask("Hi", identity=marked, **FREE).text)
    assert named(daemon, text) == [("41001", day)]
    assert named(daemon, daemon.ask("Hi", identity=other, **FREE).text) == []
    assert refusal(daemon.call, "Trace", identity=marked, text=text).name == "PermissionDenied"


def test_files_as_people_save_them(site, tmp_path):
    text = " ".join(site.write("ann").split())
    wrapped = textwrap.fill(text, 50, break_long_words=False, break_on_hyphens=False, subsequent_indent="\t ")
    variants = [
        text.encode(),
        wrapped.replace("\n", "\r\n").encode("utf-8-sig"),
        wrapped.replace("\n", "\r\n\r\n").encode("utf-16"),
        wrapped.replace("\n", "\r").encode(),
        text.replace(" ", "\u00a0").replace("e", "e\u00ad").encode(),
    ]

    def match_of(content):
        (tmp_path / "text").write_bytes(content)
        (match,) = json.loads(site.daemon.llmctl("trace", "--json", tmp_path / "text").stdout)["matches"]
        return match["user"], match["p_value"], match["tokens"]

    assert len({match_of(content) for content in variants}) == 1
    (tmp_path / "text").write_bytes("caf\u00e9 au lait".encode("latin-1"))
    assert "is not UTF-8 text" in site.daemon.llmctl("trace", tmp_path / "text", check=False).stderr


def test_quotes_may_have_been_curled_by_an_editor_or_by_the_model(start_tiny, flat_gguf):
    daemon = start_tiny(RULES, model=flat_gguf)

    def write(quotes):
        fields = FREE | {"format": {"type": "regex", "regex": f"([0-9]{{6}}[{quotes}]){{60}}"}, "max_tokens": 2000}
        return daemon.ask("Hi", **fields).text

    straight, curled = write("'\""), str.maketrans("'\"", "\u2019\u201c")
    (before,) = daemon.call("Trace", text=straight)["matches"]
    (after,) = daemon.call("Trace", text="\r\r" + straight.translate(curled))["matches"]
    assert (after["tokens"], after["first_line"]) == (before["tokens"], 3)
    assert after["p_value"] / before["p_value"] == pytest.approx(2)
    assert len(named(daemon, write("\u2019\u201c"))) == 1


def test_passages_inside_other_text_are_found(site):
    lines = [letters(seed, 300) for seed in range(200)]
    lines[50], lines[150] = (" ".join(site.write(key, max_tokens=400).split()) for key in ["ann", "bob"])
    matches = {match["user"]: match for match in site.daemon.call("Trace", text="\n".join(lines))["matches"]}
    assert set(matches) == {"key:ann", "key:bob"}
    for user, line in [("key:ann", 51), ("key:bob", 151)]:
        assert line - 2 <= matches[user]["first_line"] <= line <= matches[user]["last_line"] <= line + 2


def test_what_llmctl_says(site, start_tiny):
    result = site.daemon.llmctl("trace", "-", input=site.write("ann"))
    assert re.fullmatch(
        r"USER +DAY +P-VALUE +LINES +TOKENS\nkey:ann +[-\d]{10} +\d\.\de-\d+ +\d+-\d+ +\d+\n", result.stdout
    )
    assert re.match(r"No evidence.*\nThe text is short", site.daemon.llmctl("trace", "-", input="Hello.").stdout)
    assert "has marked no answer" in start_tiny().llmctl("trace", "-", input="Hello.").stdout


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"text": " \n\ufeff"}, "no text to trace"),
        ({"text": "a" * 1000001}, "at most 1000000"),
        ({"model": "absent"}, "not found"),
        ({"since": "2025-02-30"}, "YYYY-MM-DD"),
        ({"until": "20250203"}, "YYYY-MM-DD"),
        ({"since": "2025-02-02", "until": "2025-02-01"}, "later than"),
    ],
    ids=["empty", "large", "model", "no-such-day", "spelling", "order"],
)
def test_refusals(site, parameters, message):
    assert message in refusal(site.daemon.call, "Trace", **{"text": "Hello."} | parameters).message


def test_a_removed_model_is_named_and_another_can_stand_in(start_tiny, tiny_gguf):
    daemon = start_tiny(RULES)
    day, text = within_a_day(lambda: daemon.ask("Hi", **FREE).text)
    daemon.add_model(tiny_gguf, "other")
    daemon.llmctl("rm", "m")
    daemon.kill()
    daemon.start()
    assert "'m' marked answers, but has been removed" in refusal(daemon.call, "Trace", text=text).message
    assert [found for _, found in named(daemon, text, model="other")] == [day]

    daemon.ask("Hi", model="other", max_tokens=1)
    assert "not tested for m: " in daemon.llmctl("trace", "-", input=text).stderr


def test_no_output_comes_unless_it_can_be_recorded(start_tiny, provider):
    daemon = start_tiny(RULES)
    provider.add_to(daemon)
    provider.script("Hello.")
    execute(daemon, "CREATE TRIGGER full BEFORE INSERT ON records BEGIN SELECT RAISE(FAIL, 'no room'); END")
    assert "cannot be recorded" in refusal(next, daemon.submit(model="m", prompt="Hi")).message
    # Neither of these can be marked, so they need no record.
    assert daemon.ask(model="m", task="tokenize", input=["Hi"]).done and daemon.ask("Hi", model="up/any").text
    assert daemon.call("Trace", text="Hello.")["candidates"] == 0

    execute(daemon, "DROP TRIGGER full")
    calls = [daemon.submit(model="m", prompt="Hi", max_tokens=1) for _ in range(8)]
    assert all(list(call)[-1]["event"]["type"] == "done" for call in calls)
    assert daemon.call("Trace", text="Hello.")["candidates"] >= 1


def test_the_audit_log_says_what_was_marked_and_not_what_was_traced(start_tiny, provider):
    daemon = start_tiny(RULES)
    provider.add_to(daemon)
    provider.script("Hello.")
    for fields in [FREE, FREE | {"temperature": 0}, {"model": "up/any"}]:
        daemon.ask("Hi", **fields)
    daemon.call("Trace", text="A confidential letter.")

    marked, greedy, remote = (record["notes"]["watermark"] for record in records(daemon, "end"))
    assert marked["marked"] and 100 < marked["tokens"] < 300 and marked["day"] <= today()
    assert (greedy["marked"], greedy["tokens"]) == (False, 0) and remote == {"marked": False, "tokens": 0}
    log = json.dumps(records(daemon))
    assert "Trace" in log and "confidential" not in log


def test_redaction_and_quotas_touch_neither_the_mark_nor_the_trace(start_tiny):
    daemon = start_tiny("[rule all]\nwatermark = yes\nfilters = redact\n[quota few]\ntokens_per_day = 2000\n")
    text = daemon.ask("Write to ana@example.org.", **FREE).text
    assert len(named(daemon, f"From ana@example.org: {text} {letters(1, 5000)}")) == 1
    assert records(daemon, "end")[0]["notes"]["filters"][0]["verdict"] == "rewrite"


def test_a_trace_is_bound_by_no_context_length(start_tiny):
    daemon = start_tiny("context = 512\n" + RULES)
    text = daemon.ask("Hi", **FREE).text + letters(1, 5000)
    report = daemon.call("Trace", text=text)
    assert report["tokens"] > 4000 and len(report["matches"]) == 1


def test_hanging_up_ends_a_trace(site):
    site.write("ann", max_tokens=1)
    with stalled(site.daemon):
        call = site.daemon.open("Trace", text="Hello.")
        wait_for(lambda: site.daemon.engine()["requests"] == 1)
        call.close()
    wait_for(lambda: site.daemon.engine()["requests"] == 0)


def test_tokens_come_with_their_pieces(site):
    (event,) = site.daemon.ask(task="tokenize", input=["Grüße, 世界"], pieces=True).of_type("tokens")
    assert len(event["pieces"]) == len(event["ids"])
    assert b"".join(map(base64.b64decode, event["pieces"])).decode() == "Grüße, 世界"


def mark_as_documented(secret, account, day):
    """A text of digits, which are one token each, made from docs/watermark.md alone."""
    sodium = ctypes.CDLL(ctypes.util.find_library("sodium"))

    def siphash(key, message):
        out = ctypes.create_string_buffer(8)
        sodium.crypto_shorthash_siphash24(out, message, ctypes.c_ulonglong(len(message)), key)
        return out.raw

    key = hashlib.blake2b(f"watermark 1\0{day} {account}".encode(), key=secret, digest_size=32).digest()[:16]
    text, digits = b"3141592653589793", [bytes([digit]) for digit in b"0123456789"]
    for _ in range(100):
        draws = {digit: int.from_bytes(siphash(key, siphash(text[-16:], digit)), "little") for digit in digits}
        text += max(draws, key=draws.get)
    return text.decode()


def store_months(daemon, accounts, days, version=1):
    record = {"version": version, "month": "2025-03", "user": "old", "model": "m", "days": days}
    rows = [(account, json.dumps(record | {"account": account})) for account in accounts]
    daemon.stop()
    execute(daemon, "INSERT OR REPLACE INTO records VALUES ('watermark', ?, ?)", rows)
    daemon.start()


def test_the_first_version_stays_traceable(start_tiny):
    daemon = start_tiny()
    text = mark_as_documented((daemon.home / "secret").read_bytes()[-32:], "uid:7", "2025-03-31")
    store_months(daemon, ["uid:7"], 1 << 30)
    alone = daemon.call("Trace", text=text)
    assert [(match["user"], match["day"], match["tokens"]) for match in alone["matches"]] == [
        ("old", "2025-03-31", 100)
    ]

    store_months(daemon, [f"uid:{uid}" for uid in range(700)], (1 << 31) - 1)
    among_many = daemon.call("Trace", text=text)
    assert among_many["candidates"] == 700 * 31 and len(among_many["matches"]) == 1
    assert among_many["p_value"] / alone["p_value"] == pytest.approx(700 * 31)
    assert daemon.call("Trace", text=text, since="2025-03-30", until="2025-03-31")["candidates"] == 700 * 2
    assert named(daemon, text, until="2025-03-01") == []
    for since, until, n_days in ("2025-03-30", "today", 2), ("2025-03-30 13:00", "1h", 1), ("now", "today", 0):
        result = daemon.llmctl(
            "trace", "-", "--json", "--since", since, "--until", until, input=text, env={"TZ": "WEST12"}
        )
        assert json.loads(result.stdout)["candidates"] == 700 * n_days
    assert "narrow the days" in refusal(daemon.call, "Trace", text="a" * 1000000).message

    store_months(daemon, ["uid:7"], 1, version=2)
    assert "from a newer llmd" in refusal(daemon.call, "Trace", text=text).message
