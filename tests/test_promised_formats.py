"""What a release has stored opens whole with today's programs, and what a later one has stored is left alone."""

import json
import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from auditing import verify
from harness import is_sanitized, wait_for
from metering import allowance, tokens
from mock_hub import MockHub
from promises import formats, list_releases, load, reports, scenario
from promises.place import PLACE, occupy
from promises.scenario import FILES
from tasks import Api, Worker, wait_state

once = pytest.mark.skipif(is_sanitized(), reason="the normal build is enough")


@pytest.fixture(params=list_releases(), ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def facts(release):
    return load(release, "facts")


@pytest.fixture
def stopped(release, prefix):
    """The release's files, with no program started."""
    with occupy(prefix) as place:
        place.unpack(release)
        yield place
        place.daemons.close()
        assert place.outside.faults == [] and formats.find_unknown(place.list_files()) == []


@pytest.fixture
def place(stopped):
    stopped.daemon.start()
    return stopped


def execute(path, *statements):
    with closing(sqlite3.connect(PLACE / path)) as database, database:
        return [database.execute(statement).fetchall() for statement in statements][-1]


def content(reply):
    return reply["choices"][0]["message"]["content"]


def test_all_is_there(release, place):
    promised = load(release, "reports")
    assert len(promised) > 25
    for command, report in promised.items():
        assert reports.find_differences(report, place.report(command), command) == []


def test_keys_grants_providers_and_rules_work(place, facts):
    assert content(place.chat(facts["key"], "Hello.", model="up/m")) == "Fine."
    assert place.outside.requests[-1].headers["Authorization"] == "Bearer only-for-the-tests"
    assert "error" in place.chat(facts["key"], "Hello.", model="up/e")
    assert "projects" in place.chat(facts["key"], "On the night heron", model="up/m")["error"]["message"]
    assert place.chat(facts["revoked_key"], "Hello.", model="up/m")["error"]["code"] == "invalid_api_key"
    assert "STAFF_ID_" in place.daemon.llmctl("redact", input="I am EMP-123456").stdout


def test_a_quota_remembers_what_was_spent(stopped):
    # The counter lapses with the month of its recording, so its end is put off.
    later = int(time.time()) + 3600
    execute("llmd/usage.db", f"UPDATE counters SET end = {later}, lots = replace(lots, end, {later})")
    daemon = stopped.daemon.start()
    rows = daemon.call("GetUsage", user="key:ada", since="2000-01-01")["usage"]
    assert allowance(daemon, "tokens_per_month", user="key:ada")["used"] == sum(map(tokens, rows)) > 500


def test_models_answer_and_the_disk_cache_is_used(place, facts):
    reply = place.chat(facts["key"], facts["cached_prompt"], model="plain")
    # Another libllama may lay out its state otherwise, so an upgrade of that empties the cache.
    has_same_libllama = place.daemon.call("GetStatus", probe=True)["engine"]["libllama"] == facts["libllama"]
    assert (reply["usage"]["prompt_tokens_details"]["cached_tokens"] > 100) == has_same_libllama

    answers = {place.daemon.ask("Hi", model=name, temperature=0, max_tokens=8).text for name in ("linked", "sealed")}
    assert len(answers) == 1 and answers != {""}
    place.daemon.llmctl("unseal", "sealed", "--key-file", FILES / "only-for-the-tests.key")
    (path,) = place.daemon.call("ShowModel", model="sealed")["files"]
    assert Path(path).read_bytes() == (FILES / "model.gguf").read_bytes()


@once
def test_a_program_built_with_the_releases_header_runs(place, prefix):
    flags = [f"-I{FILES}", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lllm"]
    subprocess.run(["cc", FILES / "hello.c", "-o", FILES / "hello", *flags], check=True)
    place.daemon.llmctl("alias", "default", "up/m")
    assert place.daemon.run(FILES / "hello").stdout == "Fine.\n"


def test_the_audit_log_verifies_and_goes_on(stopped, facts):
    proofs = ["--key", FILES / "audit-key.json", "--checkpoint", FILES / "audit-checkpoint.json"]
    before = verify(stopped.daemon, *proofs)
    assert before["ok"] and before["pruned"] > 0 and before["with_head"] and before["with_checkpoint"]

    stopped.daemon.start()
    stopped.chat(facts["key"], "Hello.", model="up/m")
    stopped.daemon.llmctl("audit", "checkpoint")
    after = verify(stopped.daemon, *proofs)
    assert after["ok"] and after["key"] == before["key"] and after["seals"] > before["seals"]
    # The same secret gives the same digest for the same text, then and now.
    digest = stopped.daemon.llmctl("audit", "digest", "Hello.").stdout.strip()
    assert len({record["id"] for record in stopped.report(f"llmctl audit list --digest {digest}")}) == 2


def test_a_download_resumes(place, facts):
    with MockHub() as hub:
        hub.add("o/r", {"m.gguf": (FILES / "model.gguf").read_bytes()})
        place.daemon.llmctl("pull", "o/r", env={"HF_ENDPOINT": hub.url})
        assert [seen.headers["range"] for seen in hub.downloads()] == [f"bytes={facts['downloaded']}-"]


@pytest.mark.skipif(Path("/dev/llm-control").exists(), reason="a node with a binding would attach to the real module")
def test_a_node_keeps_its_binding_and_fills_an_empty_redis(stopped, facts):
    (PLACE / "redis" / "dump.rdb").unlink()
    stopped.start_redis()
    node = stopped.start_node("node")
    assert node.call("ListDevices")["devices"] == [{"slot": 1, "model": "plain", "served": False}]
    check_that_a_new_node_gets_the_key(stopped, facts)


def test_a_key_in_redis_reaches_a_new_node(stopped, facts):
    stopped.start_redis()
    check_that_a_new_node_gets_the_key(stopped, facts)


def check_that_a_new_node_gets_the_key(place, facts):
    place.daemon = place.start_node("new", like="node")
    wait_for(lambda: place.chat(facts["shared_key"], "Hello.")["error"]["code"] == "model_not_found")
    assert [key["name"] for key in place.report("llmctl key list")] == ["cleo"]


def test_a_session_goes_on_and_is_undone(place, facts):
    agent = place.agent
    agent.run("undo", facts["session"])
    assert (agent.workspace / "menu.txt").read_text() == "Old menu\n"
    assert "The menu has oolong now." in agent.run("session", "export", facts["session"]).stdout

    place.call_tools(("clock", {}))
    assert agent.ask("And the price?", "--resume", facts["session"]).session == facts["session"]
    last = place.received("/completions")[-1]
    said = json.dumps(last["messages"])
    assert all(text in said for text in ("Put oolong on the menu", "Old menu", "has oolong now", "It is tea time."))
    (kept,) = re.findall(rf"{PLACE}/agent/results/[\w/]+\.txt", said)
    assert Path(kept).read_text().split() == [str(number) for number in range(1, 1001)]


def test_a_new_session_gets_all_that_was_set_up(place):
    agent = place.agent
    agent.ask("Hello")
    last = place.received("/completions")[-1]
    system = last["messages"][0]["content"]
    assert all(text in system for text in ("with a teapot", "without sugar", "a tea shop", "in euros", "Brews green"))
    # The server's tools are known without asking it.
    assert any("price" in tool["function"]["name"] for tool in last["tools"]) and place.received("/mcp") == []
    assert "4 euros" in agent.run("mcp", "call", "shop", "price").stdout
    agent.run("eval", FILES / "eval.yaml")


def search_memory(place):
    def first(command):
        return place.report(f"llm-agent {command}")[0]["text"]

    assert first("memory search --mode keywords shed") == "The shed is blue."
    assert "croissants" in first("memory search --kind turn --mode meaning croissanterie")
    assert "citric acid" in first("kb search descale") and "flowerpot" in first("kb search --local-only flowerpot")


def test_memory_is_searched_with_its_stored_vectors(place):
    search_memory(place)
    embedded = [text for body in place.received("/embeddings") for text in body["input"]]
    assert embedded and not any("croissants" in text or "citric" in text for text in embedded)
    place.call_tools(("read", {"path": "diary/may.txt"}))
    assert place.agent.ask("Read my diary").of_type("result")[0]["local_only"]


def test_an_export_restores_the_memory(release, place):
    for name in "memory", "core", "sessions", "results":
        shutil.rmtree(place.agent.home / name)
    (place.agent.home / "USER.md").unlink()
    place.agent.run("memory", "import", "--restore", FILES / "memory.jsonl")
    search_memory(place)
    for command, report in load(release, "reports").items():
        if command.split()[1] in ("memory", "improve"):
            assert reports.find_differences(report, place.report(command), command) == []


@pytest.mark.parametrize("on_redis", [False, True])
def test_a_run_resumes_and_a_task_runs(place, facts, on_redis):
    if on_redis:
        place.start_redis()
        place.use_redis()
    left = facts["redis"] if on_redis else facts
    (approval,) = place.report("llm-agent flow approvals")
    place.agent.run("flow", "approve", approval["id"], "Go on")
    run = place.report(f"llm-agent flow resume {left['run']}")
    assert run["output"] == {"teas": ["Sencha", "Sencha"], "note": "Go on"} and place.received("/completions") == []

    # The project is still trusted, or its workflow would not be found.
    place.agent.run("flow", "check", "order")
    worker = Worker(place.agent)
    assert wait_state(place.agent, left["queued_task"], "succeeded")["result"]["text"] == "Fine."
    worker.stop()


def test_the_service_goes_on(place, facts):
    agent = place.agent
    assert "Fine." in agent.run("task", "logs", facts["done_task"]).stdout
    token = (agent.home / "tasks" / "api.token").read_text()
    api = Api(agent)
    assert api.token == token and api.call()[0] == 200
    api.service.wait_line("channel chat is connected")

    place.say_in_chat("kim", "Which colour was it?")
    assert [reply["text"] for reply in place.received("/replies")] == ["Your tea is ready.", "Fine."]
    (asked,) = [body for body in place.received("/completions") if "Which colour" in str(body["messages"][-1])]
    assert all(text in json.dumps(asked) for text in ("My cup is yellow", "rooibos", "Answer in one line"))
    wait_state(agent, agent.run("cron", "run", "weekly").stdout.strip(), "succeeded")
    api.service.stop()
    assert "heartbeat" in agent.run("memory", "forget", "--yes", "Fine").stdout.lower()


def read_schemas():
    query = "SELECT m.type, m.name, c.name, c.type FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c"
    paths = [path.relative_to(PLACE) for home in ("llmd", "agent") for path in (PLACE / home).rglob("*.db")]
    return {str(path): set(execute(path, query)) for path in paths}


@pytest.fixture(scope="module")
def today(prefix):
    """What the recorder would store now."""
    with occupy(prefix) as place:
        scenario.play(place)
        kinds = {
            kind for home in ("llmd", "node") for (kind,) in execute(f"{home}/llmd.db", "SELECT kind FROM records")
        }
        return {"files": place.list_files(), "schemas": read_schemas(), "kinds": kinds}


@once
def test_the_recorder_makes_every_kind_of_file_and_record(today):
    sources = formats.read_sources()
    assert formats.find_gaps(today["files"]) == []
    assert [name for source in sources for name in formats.find_unknown_names(source)] == []
    kinds = {kind for source in sources for kind in formats.list_record_kinds(source)}
    assert len(kinds) >= 9 and kinds == today["kinds"]

    files = [file for file in today["files"] if file != "agent/flows.db"] + ["agent/new.db"]
    assert [gap.split()[-1] for gap in formats.find_gaps(files)] == [r"agent/flows\.db", "agent/new.db"]
    added = '#define NEW "c.db"\nf(state_dir, "a"); state_make_folder("b/x", r); f(state_dir(), NEW, NULL);'
    assert formats.find_unknown_names(added + 'f("%s/d/%s", state_dir())') == ["a", "b", "c.db", "d"]


@once
def test_old_databases_get_the_tables_of_new_ones(today, release, place):
    for command in "memory list", "flow list", "task list", "channel list":
        place.report(f"llm-agent {command}")
    place.daemon.stop()
    opened = read_schemas()
    assert len(opened) >= 6 and opened == {path: today["schemas"][path] for path in opened}
