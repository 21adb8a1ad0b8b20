"""What is booked, and how llmctl usage shows it."""

import csv
import datetime
import json
import sqlite3
from contextlib import closing

import openai
import pytest
from harness import Identity, needs_root, refusal
from metering import AT_NOON, REMOTE, today, used
from scripted_provider import usage
from web import CHAT, LISTEN, Web, chat

PRICES = "[price up/*]\ninput = 3\ncached_input = 0.3\noutput = 15\n[price up/cheap]\ninput = 0.02\n"


@pytest.fixture
def start(start_daemon, provider):
    def start(settings=""):
        daemon = start_daemon(PRICES + AT_NOON + settings, arguments=LISTEN)
        provider.add_to(daemon)
        provider.respond = lambda request: ["word", usage(1000, 100, cached=400)]
        return daemon

    return start


def requests_by(daemon, *by, **parameters):
    return {"|".join(row[name] for name in by): row["requests"] for row in used(daemon, *by, **parameters)}


def test_the_table_and_its_json(start):
    daemon = start("[quota team]\nper = everyone\ntokens_per_day = 1M\ncost_per_month = 20")
    assert daemon.llmctl("usage").stdout.startswith("Nothing was used from")
    for model in [REMOTE, REMOTE, "up/cheap"]:
        daemon.ask("Hi", model=model)

    me = daemon.call("GetStatus")["caller"]["user"]
    lines = [line.split() for line in daemon.llmctl("usage").stdout.splitlines()]
    assert lines[1:5] == [
        ["USER", "MODEL", "REQUESTS", "PROMPT", "CACHED", "OUTPUT", "COST"],
        [me, "up/cheap", "1", "1000", "400", "100", "0.000022"],
        [me, "up/m", "2", "2000", "800", "200", "0.00684"],
        ["(total)", "3", "3000", "1200", "300", "0.006862"],
    ]
    assert lines[7][:8] == ["team", "(everyone)", "tokens_per_day", "1000000", "3300", "0", "996700", "in"]
    assert lines[8][2:7] == ["cost_per_month", "20.00", "0.006862", "0.00", "19.993138"]

    report = json.loads(daemon.llmctl("usage", "--json", "--by", "Day").stdout)
    sums = {"requests": 3, "prompt_tokens": 3000, "cached_tokens": 1200, "output_tokens": 300, "cost": 0.006862}
    assert report["usage"] == [{"day": str(today())} | sums] and report["since"] == str(today().replace(day=1))
    assert [item["left"] for item in report["allowances"]] == [996700, 19.993138]


def test_a_project_tag_from_every_entry(start, provider):
    daemon = start()
    web, body = Web(daemon), chat(model=REMOTE)
    daemon.llmctl("run", REMOTE, "Hi", env={"LLMD_PROJECT": "environment"})
    daemon.llmctl("run", REMOTE, "Hi", "--project", "option", env={"LLMD_PROJECT": "environment"})
    daemon.llmctl("run", REMOTE, "Hi", env={"LLMD_PROJECT": ""})
    web.call("/api/chat", body | {"stream": False}, {"x-llmd-project": "header", "OpenAI-Project": "loses"}).json()
    web.call("/v1/messages", body | {"metadata": {"project": "论文"}}).json()
    with openai.OpenAI(base_url=web.url + "/v1", api_key="none", project="sdk") as client:
        client.responses.create(model=REMOTE, input="Hi", metadata={"project": "loses"})

    assert requests_by(daemon, "project") == dict.fromkeys(["", "environment", "option", "header", "论文", "sdk"], 1)
    assert requests_by(daemon, "model", project="sdk") == {REMOTE: 1}
    assert requests_by(daemon, "program", project="option") == {str(daemon.prefix / "bin" / "llmctl"): 1}
    assert not any(
        "project" in json.dumps([request.body, dict(request.headers)]).lower() for request in provider.requests
    )
    assert "'X-Llmd-Project' is longer" in web.call(CHAT, body, {"X-Llmd-Project": "x" * 257}).error(400)["message"]


def test_days_and_months(start):
    daemon = start()
    long_ago = today() - datetime.timedelta(days=70)
    for day in [long_ago.replace(day=1), long_ago.replace(day=28)]:
        daemon.ask("Hi", model=REMOTE)
        used(daemon)
        with closing(sqlite3.connect(daemon.home / "usage.db")) as db, db:
            db.execute("UPDATE usage SET day = ? WHERE day = ?", [str(day), str(today())])
    daemon.ask("Hi", model=REMOTE)

    month = f"{long_ago:%Y-%m}"
    assert requests_by(daemon, "day") == {str(today()): 1}
    assert requests_by(daemon, "month", since="2000-01-01") == {month: 2, f"{today():%Y-%m}": 1}
    assert requests_by(daemon, "day", until=f"{month}-27") == {f"{month}-01": 1}
    assert requests_by(daemon, "day", since=f"{month}-28", until=f"{month}-28") == {f"{month}-28": 1}


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--by", "colour"], "must be one of: user, program"),
        (["--since", "2027-02-30"], "--since takes a time"),
        (["--until", "27"], "--until takes a time"),
        (["--since", "2027-03-02", "--until", "2027-03-01"], "must not be after"),
        (["--csv", "--json"], "either"),
    ],
)
def test_mistakes(served, words, complaint):
    result = served.daemon.llmctl("usage", *words, check=False)
    assert result.returncode == 1 and complaint in result.stderr and not result.stdout


def test_any_time_stands_for_its_day_in_llmds_zone(start, start_daemon):
    def days(daemon, since, until, zone):
        result = daemon.llmctl("usage", "--json", "--since", since, "--until", until, env={"TZ": zone})
        return [json.loads(result.stdout)[name] for name in ("since", "until")]

    at_noon, in_the_east = start(), start_daemon("[usage]\ntime_zone = +09:00\n")
    for zone in "WEST12", "EAST-12":
        assert days(at_noon, "7d", "now", zone) == [str(today() - datetime.timedelta(days=7)), str(today())]
        assert days(at_noon, "today", "Today", zone) == [str(today())] * 2
        assert days(in_the_east, "2027-03-14", "2027-03-14T15:00:00Z", zone) == ["2027-03-14", "2027-03-15"]
    assert days(in_the_east, "2027-03-14 02:59", "2027-03-14 03:00", "WEST12") == ["2027-03-14", "2027-03-15"]
    for text in "2027-02-30", "27", "20270314", "2027-03-14T13:15:00", "9999-12-31T23:59:59Z", "0001-01-01T12:00:00Z":
        assert "must be a date" in refusal(in_the_east.call, "GetUsage", until=text).message


@needs_root
def test_only_admins_see_what_others_used(start):
    daemon, ada = start(), Identity(61101)
    daemon.llmctl("grant", "user", "61101", "up/*")
    daemon.ask("Hi", model=REMOTE, identity=ada)
    daemon.ask("Hi", model=REMOTE)
    web = Web(daemon, key=daemon.call("CreateKey", name="web", delegate=True, models=["up/*"])["secret"])
    for name in ["", "61101", "bob"]:
        web.call(CHAT, chat(model=REMOTE, user=name)).json()

    of_key = {"key:web": 1, "key:web/61101": 1, "key:web/bob": 1}
    assert requests_by(daemon, "user") == {"61101": 1, "root": 1} | of_key
    assert requests_by(daemon, "user", user="key:web") == of_key
    assert requests_by(daemon, "user", user="key:web/bob") == {"key:web/bob": 1}
    assert requests_by(daemon, "user", identity=ada) == {"61101": 1}
    assert refusal(used, daemon, identity=ada, user="root").name == "PermissionDenied"


@needs_root
def test_a_sandbox_sees_its_users_sums_but_not_their_programs_and_projects(start):
    daemon, ada = start(), Identity(61101)
    daemon.llmctl("grant", "user", "61101", "up/*")
    daemon.ask("Hi", model=REMOTE, identity=ada, project="merger")
    assert requests_by(daemon, "project", identity=ada) == {"merger": 1}

    def confined(uid, *words):
        sandbox = ["unshare", "--mount", "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        return daemon.run(*sandbox, daemon.prefix / "bin" / "llmctl", "usage", "--json", *words, check=False)

    assert [row["requests"] for row in json.loads(confined(ada.uid).stdout)["usage"]] == [1]
    for words in ["--by", "program"], ["--by", "day,project"], ["--project", "merger"]:
        result = confined(ada.uid, *words)
        assert (result.returncode, result.stdout) == (1, "") and "in a sandbox may not" in result.stderr
    assert "merger" in confined(0, "--by", "project").stdout


def test_csv_holds_no_formula(start):
    daemon = start()
    cells = {
        "plain-text": "plain-text",
        'a, "b"': 'a, "b"',
        "=1+1": "'=1+1",
        "+1": "'+1",
        "-1": "'-1",
        "@SUM(A1)": "'@SUM(A1)",
        "\t=1": "' =1",
        "\r\n=1": "' =1",
        "\u200b=1": "'\u200b=1",
        "\uff1d1": "'\uff1d1",
        'x;=1;"@2': "x;'=1;'\"@2",
    }
    for tag in cells:
        daemon.ask("Hi", model="up/cheap", project=tag)
    header, *rows = csv.reader(daemon.llmctl("usage", "--csv", "--by", "project").stdout.splitlines())
    assert header == ["project", "requests", "prompt_tokens", "cached_tokens", "output_tokens", "cost"]
    assert sorted(rows) == sorted([cell, "1", "1000", "400", "100", "0.000022"] for cell in cells.values())


def test_invented_names_are_bounded_but_still_counted(start):
    daemon = start("names_per_user = 2")
    for number in [1, 2, 3, 4, 1]:
        daemon.ask("Hi", model=REMOTE, project=f"p{number}")
    daemon.ask("Hi", model="up/invented", project="p1")
    assert requests_by(daemon, "project", "model") == {"p1|up/m": 2, "p2|up/m": 1, "(other)|(other)": 3}
    assert used(daemon)["prompt_tokens"] == 6000


def test_a_file_from_a_newer_llmd_is_refused(start):
    daemon = start()
    daemon.stop()
    with closing(sqlite3.connect(daemon.home / "usage.db")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "usage.db has format 99" in daemon.run(daemon.prefix / "bin" / "llmd", check=False).stderr
