"""Cron expressions against a model that watches the clock minute by minute; schedules; and the heartbeat."""

import datetime as dt
import json
import random
import time
import zoneinfo

import pytest
from agents import MODEL
from harness import is_sanitized, wait_for
from scripted_provider import Hold
from tasks import CHANNEL, Service, outbox, states, wait_state

LIMITS = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 7)]
# The longest name, with marks in it.
ONCE = "हिंदी".ljust(64, "周")


def stamp(seconds):
    return dt.datetime.fromtimestamp(seconds, dt.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def firings(agent, expression, zone, start, n):
    return agent.run("cron", "next", expression, "--tz", zone, "--from", start, "-n", str(n)).stdout.split()


def draw_field(rng, low, high, likely):
    """Its text, and the values that it stands for."""
    step, first = rng.choice([2, 3, 5]), rng.choice(likely)
    last, some = rng.randint(first, high), rng.sample(likely, 2)
    return rng.choice(
        [
            ("*", range(low, high + 1)),
            (f"*/{step}", range(low, high + 1, step)),
            (f"{first}", [first]),
            (f"{some[0]},{some[1]}", some),
            (f"{first}-{last}", range(first, last + 1)),
            (f"{first}-{last}/{step}", range(first, last + 1, step)),
        ]
    )


def watch_clock(fields, walls):
    """`walls` has (time, minutes on the zone's clock) for each minute."""
    minutes, hours, days, months, weekdays = (set(values) for _, values in fields)
    star = [text[0] == "*" for text, _ in fields]

    def matches(wall):
        if wall % 60 not in minutes or wall // 60 % 24 not in hours:
            return False
        date = dt.date(1970, 1, 1) + dt.timedelta(wall // 1440)
        by_day = [date.day in days, date.isoweekday() in weekdays or date.isoweekday() % 7 in weekdays]
        return date.month in months and (all if star[2] or star[4] else any)(by_day)

    reached = walls[0][1]
    for moment, wall in walls[1:]:
        if any(map(matches, [wall] if star[0] or star[1] else range(reached + 1, wall + 1))):
            yield moment
        reached = max(reached, wall)


def offset(zone, moment):
    return int(dt.datetime.fromtimestamp(moment, zone).utcoffset().total_seconds())


@pytest.mark.skipif(is_sanitized(), reason="the known firings take the same paths")
@pytest.mark.parametrize(
    "name, year",
    [
        ("America/New_York", 2027),
        ("America/New_York", 2101),
        ("Australia/Lord_Howe", 2027),  # half an hour
        ("Australia/Lord_Howe", 2045),
        ("America/Havana", 2040),  # at midnight
        ("America/Santiago", 2039),  # at 24:00
        ("America/Nuuk", 2041),  # at -1:00
        ("Europe/Dublin", 2050),  # its winter is the exception
        ("Asia/Jerusalem", 2060),  # at 26:00
        ("Antarctica/Troll", 2038),  # two hours
        ("Pacific/Chatham", 2044),
        ("Pacific/Apia", 2011),  # skipped 30 December
    ],
)
def test_firings_around_each_change_match_the_model(agent, name, year):
    zone, rng = zoneinfo.ZoneInfo(name), random.Random(f"{name}{year}")
    first = int(dt.datetime(year, 1, 1, tzinfo=dt.UTC).timestamp())
    hours = range(first, first + 366 * 86400, 3600)
    changes = [hour for hour in hours if offset(zone, hour) != offset(zone, hour - 3600)]
    assert changes
    for change in changes:
        walls = [(t, (t + offset(zone, t)) // 60) for t in range(change - 2 * 86400, change + 2 * 86400, 60)]
        local = dt.datetime.fromtimestamp(change - 3600, zone)
        likely = [
            [0, 15, 30, 45, 59],
            [(local.hour + i) % 24 for i in range(3)],
            [(local + dt.timedelta(i)).day for i in range(2)],
            [local.month, local.month],
            [0, 7, local.isoweekday()],
        ]
        for i in range(8):
            fields = [draw_field(rng, *limits, values) for limits, values in zip(LIMITS, likely, strict=True)]
            fields[2:] = fields[2:] if i % 2 else [("*", range(32))] * 3
            start = change + rng.choice([-86400, -3600, -1800, -1, 0, 600, 1799])
            expected = [stamp(moment) for moment in watch_clock(fields, walls) if moment > start]
            expression = " ".join(text for text, _ in fields)
            found = firings(agent, expression, name, stamp(start), len(expected) + 1)
            assert found[:-1] == expected and found[-1] > stamp(walls[-1][0]), (expression, stamp(start))


@pytest.mark.parametrize(
    "expression, zone, start, expected",
    [
        ("30 2 * * *", "America/New_York", "2027-03-13T12:00:00Z", "2027-03-14T07:00 2027-03-15T06:30"),
        ("15,45 2,3 14 3 *", "America/New_York", "2027-03-13", "2027-03-14T07:00 2027-03-14T07:15"),
        ("30 1 * * *", "America/New_York", "2027-11-07T00:00:00-04:00", "2027-11-07T05:30 2027-11-08T06:30"),
        ("30 * * * *", "America/New_York", "2027-11-07 01:00", "2027-11-07T05:30 2027-11-07T06:30"),
        ("0 9 13 * FRI", "UTC", "2027-04-08", "2027-04-09T09:00 2027-04-13T09:00"),
        ("0 9 */2 * friday", "UTC", "2027-04-08", "2027-04-09T09:00 2027-04-23T09:00"),
        (" 0\t0 * jan sat-sun ", "Asia/Kolkata", "2026-12-01", "2027-01-01T18:30 2027-01-02T18:30"),
        ("0 0 29 2 *", "UTC", "2096-02-29T00:00:00Z", "2104-02-29T00:00"),
        ("0 0 30 2 mon", "UTC", "2027-01-01", "2027-02-01T00:00"),
        ("*/30 12 1 7 *", "Europe/Berlin", "2027-01-01", "2027-07-01T10:00 2027-07-01T10:30 2028-07-01T10:00"),
        ("@Weekly", "UTC", "2027-01-03T00:00:00.5Z", "2027-01-10T00:00"),
        ("5/30 0 * * *", "UTC", "2027-01-01", "2027-01-01T00:05 2027-01-01T00:35"),
    ],
)
def test_known_firings(agent, expression, zone, start, expected):
    expected = [f"{moment}:00Z" for moment in expected.split()]
    assert firings(agent, expression, zone, start, len(expected)) == expected


def test_mistakes_are_named(agent):
    for words, message in [
        (["0 0 30 2 *"], "never fire"),
        (["0 0 31 apr,jun *"], "never fire"),
        (["* * * *"], "five fields"),
        (["@reboot"], "five fields"),
        ([""], "five fields"),
        (["60 * * * *"], "minute must be from 0 to 59"),
        (["1,,2 * * * *"], "minute"),
        (["*/0 * * * *"], "step"),
        (["0 22-2 * * *"], "backwards"),
        (["0 0 * * 8"], "day of the week"),
        (["@daily", "--tz", "Mars/Olympus"], "no time zone"),
        (["@daily", "--tz", "UTC+8"], "no time zone"),
        (["@daily", "--tz", "Europe"], "no time zone"),
        (["@daily", "--from", "2027-02-30"], "is no time"),
        (["@yearly", "--from", "2998-06-01"], "2999"),
        (["@daily", "-n", "0"], "--count"),
    ]:
        result = agent.run("cron", "next", *words, check=False)
        assert (result.returncode, result.stdout) == (1, "") and message in result.stderr, words


def add(agent, name, *words, **options):
    return agent.run("cron", "add", name, f"Do {name}", "-m", MODEL, *words, **options)


def rewrite(agent, name, **members):
    """Stands for time that has passed."""
    path = agent.home / "tasks" / "schedules.json"
    stored = json.loads(path.read_text())
    stored["content"][name] |= members
    path.write_text(json.dumps(stored))


def schedule(agent, name):
    return next((found for found in agent.json("cron", "list") if found["name"] == name), None)


def test_schedules_are_added_paused_run_and_removed(agent):
    added = add(agent, "tea", "--cron", "0 9 1 1 *", "--tz", "Asia/Tokyo")
    assert "not running" in added.stderr
    assert all("-01-01 09:00:00 +09:00" in run.stdout for run in (added, agent.run("cron", "list")))
    assert stamp(schedule(agent, "tea")["next"]).endswith("-01-01T00:00:00Z")
    for words, message in [
        (["tea", "--every", "1h"], "already"),
        *(([name, "--every", "1h"], "name is") for name in ["a b", "", "周`报", "a\u202eb", "\u0301a", "周" * 65]),
        (["x"], "say when"),
        (["x", "--every", "1h", "--at", "2h"], "say when"),
        (["x", "--every", "0s"], "--every"),
        (["x", "--at", "2020-01-01"], "in the past"),
        (["x", "--every", "1h", "--missed", "skip"], "--missed"),
        (["x", "--every", "1h", "--deliver", "nowhere"], "[channel nowhere]"),
    ]:
        assert message in add(agent, *words, check=False).stderr
    assert "--input" in agent.run("cron", "add", "x", "--every=1h", "--flow=debate", "motion=tea", check=False).stderr
    agent.run("cron", "pause", "tea")
    assert "paused" in agent.run("cron", "list").stdout
    rewrite(agent, "tea", next=1000)
    agent.run("cron", "resume", "tea")
    assert schedule(agent, "tea")["next"] > 1000 and "paused" not in schedule(agent, "tea")
    task = agent.json("task", "show", agent.run("cron", "run", "tea").stdout.strip())
    assert task["input"] == {"prompt": "Do tea", "workspace": str(agent.workspace), "model": MODEL}
    agent.run("cron", "remove", "tea")
    assert "no schedule 'tea'" in agent.run("cron", "remove", "tea", check=False).stderr
    (agent.home / "tasks" / "schedules.json").write_text('{"format": 2}')
    assert "newer" in add(agent, "x", "--every", "1h", check=False).stderr


def test_a_single_run_is_delivered_and_a_slow_one_does_not_pile_up(agent, mock):
    agent.configure(CHANNEL)
    Service(agent)
    hold = Hold()
    mock.respond = lambda request: hold if "Do slow" in request.body["messages"][-1]["content"] else "Tea time."
    assert add(agent, ONCE, "--at", "1s", "--deliver", "chat").stderr == ""
    add(agent, "slow", "--every", "1s")
    wait_for(lambda: outbox(agent) == ["Tea time."] and not schedule(agent, ONCE))
    assert hold.reached.wait(60)
    wait_for(lambda: schedule(agent, "slow").get("skipped"))
    assert len(states(agent, "agent")) == 2
    assert any(task["id"].startswith(f"{ONCE}-") for task in agent.json("task", "list"))


def test_missed_runs_are_caught_up_once_or_reported_even_across_a_crash(agent, mock):
    agent.configure(CHANNEL)
    mock.respond = lambda request: "Done."
    now = int(time.time())
    for name, words in ("late", []), ("told", ["--missed", "report", "--deliver", "chat"]), ("idle", []):
        add(agent, name, "--every", "1d", *words)
        rewrite(agent, name, created=now - 3600, next=now - 3600 - 3 * 86400)
    agent.run("cron", "pause", "idle")
    add(agent, "ahead", "--every", "1d")
    rewrite(agent, "ahead", planned=now + 10**8, next=now + 10**8 + 5)
    path = agent.home / "tasks" / "schedules.json"
    before = path.read_text()

    for _ in range(2):
        # The second time, it is as if the service had died before it could note what it had submitted.
        path.write_text(before)
        service = Service(agent)
        wait_for(lambda: schedule(agent, "late")["next"] == schedule(agent, "told")["next"] == now - 3600 + 86400)
        wait_state(agent, schedule(agent, "late")["last_task"], "succeeded")
        (report,) = wait_for(lambda: outbox(agent))
        assert "were missed" in report and schedule(agent, "ahead")["next"] < now + 2 * 86400
        service.stop()
        assert sorted(states(agent, "agent")) == ["failed", "succeeded"] and len(mock.requests) == 1


def beat(agent):
    return agent.json("task", "submit", "--kind", "heartbeat", "--wait")["result"]


def test_the_heartbeat_speaks_only_of_news(agent, mock):
    agent.configure(f"{CHANNEL}\n[heartbeat]\nevery = 0\nmodel = {MODEL}\ndeliver = chat")
    Service(agent)
    checklist = agent.home / "HEARTBEAT.md"
    assert beat(agent) == {"silent": "empty"}
    checklist.write_bytes(
        b"\xef\xbb\xbf# To check\r\n\r\n<!-- one\r\na line -->\r\n- [ ]\r\n- [x] done\r\n1.\r\n---\r\n"
    )
    assert beat(agent) == {"silent": "empty"} and not mock.requests

    checklist.write_text("# To check\n- [ ] Is the disk full?\n")
    for answer, result in [
        ("**HEARTBEAT_OK**.", {"silent": "well"}),
        ("The disk is full.", {"text": "The disk is full."}),
        ("the disk is FULL!", {"silent": "repeated"}),
        ("It is on fire. The rest: HEARTBEAT_OK", {"text": "It is on fire. The rest: HEARTBEAT_OK"}),
    ]:
        mock.say(answer)
        assert beat(agent) == result
    asked = mock.last["messages"][-1]["content"]
    assert "Is the disk full?" in asked and "The disk is full." in asked
    wait_for(lambda: outbox(agent) == ["The disk is full.", "It is on fire. The rest: HEARTBEAT_OK"])
    assert not list(agent.home.glob("sessions/*.jsonl"))


@pytest.mark.parametrize("hours, is_active", [((-2, 2), True), ((2, -2), False)])
def test_the_heartbeat_keeps_to_its_hours(agent, mock, hours, is_active):
    hour = dt.datetime.now(zoneinfo.ZoneInfo("Asia/Tokyo")).hour
    span = "-".join(f"{(hour + each) % 24}:30" for each in hours)
    agent.configure(f"[heartbeat]\nmodel = {MODEL}\ntz = Asia/Tokyo\nactive_hours = {span}")
    (agent.home / "HEARTBEAT.md").write_text("- Is the disk full?")
    mock.respond = lambda request: "HEARTBEAT_OK"
    # Reindexing has its turn after the heartbeat's.
    agent.run("memory", "import", "/dev/stdin", input='{"id": "1", "text": "tea"}\n')
    Service(agent)
    wait_for(lambda: "succeeded" in states(agent, "reindex"))
    assert bool(states(agent, "heartbeat")) == is_active
