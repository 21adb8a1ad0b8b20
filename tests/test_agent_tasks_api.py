"""The task ledger over HTTP."""

import json

import pytest
from agents import MODEL
from scripted_provider import Hold
from tasks import Api, submit, wait_state

ORDER = {"prompt": "Go", "model": MODEL}
NONE = "/api-" + "0" * 24


def read_events(reply):
    event = {}
    for line in reply:
        if line.strip():
            name, _, value = line.decode().partition(":")
            event[name] = value.strip()
        elif "data" in event:
            yield event | {"data": json.loads(event["data"])}
            event = {}


@pytest.mark.parametrize("on_redis", [False, True])
def test_submit_poll_stream_resume_and_result(agent, mock, request, on_redis):
    if on_redis:
        agent.configure(f"[queue]\nredis = {request.getfixturevalue('redis').url}")
    api, key = Api(agent), {"Idempotency-Key": "one"}
    mock.script("Hel", hold := Hold(), "lo")
    status, task = api.call("", ORDER, key)
    assert status == 202 and api.call("", ORDER, key)[1]["id"] == task["id"]
    assert api.call("", ORDER | {"prompt": "Other"}, key)[0] == 409
    path = f"/{task['id']}"
    assert hold.reached.wait(60) and api.call(path)[1]["state"] == "running" and api.call(f"{path}/result")[0] == 202

    with api.open(f"{path}/events") as reply:
        seen = next(event for event in read_events(reply) if event["data"].get("type") == "session")
    with api.open(f"{path}/events", None, {"Last-Event-ID": seen["id"]}) as reply:
        hold.release()
        first, *events, last = read_events(reply)
    assert (first["event"], last["event"], last["data"]["state"]) == ("task", "end", "succeeded")
    assert [event["data"] for event in events] == api.call(f"{path}/log")[1]["events"][int(seen["id"]) :]
    assert "".join(event["data"]["text"] for event in events if event["data"]["type"] == "text") == "Hello"
    status, outcome = api.call(f"{path}/result")
    assert (status, outcome["result"]["text"], len(mock.requests)) == (200, "Hello", 1)

    mock.script(hold := Hold())
    path = f"/{api.call('', ORDER)[1]['id']}"
    assert hold.reached.wait(60) and api.call(f"{path}/cancel", b"")[0] == 200
    assert api.call(f"{path}/result?wait=60")[0] == 409
    mock.say("Again")
    assert api.call(f"{path}/retry?wait=60", b"")[1]["result"]["text"] == "Again"
    api.service.stop()


def test_a_workflow_waits_for_the_owner_and_its_inputs_are_untrusted(agent):
    (agent.home / "flows").mkdir()
    steps = "steps: {a: {approve: Brew}, b: {value: '${{ inputs.tea }}'}}"
    (agent.home / "flows" / "brew.yaml").write_text(f"version: 1\ninputs: {{tea: {{type: string}}}}\n{steps}")
    api = Api(agent, "flows = brew")
    assert api.call("", {"flow": "brew"})[0] == 400
    id = api.call("", {"flow": "brew", "inputs": {"tea": "Oolong"}})[1]["id"]
    wait_state(agent, id, "waiting")
    (approval,) = agent.json("flow", "approvals")
    agent.run("flow", "approve", approval["id"])
    result = api.call(f"/{id}/result?wait=60")[1]["result"]
    assert (result["text"], result["untrusted"]) == ("Oolong", True)


def test_a_caller_gets_no_more_than_the_settings_give(agent, mock):
    mock.respond = lambda request: "Done."
    agent.configure("[serve]\ndream_every = 0")
    agent.run("memory", "remember", "The shed key is blue")
    api = Api(agent)
    assert (agent.home / "tasks" / "api.token").stat().st_mode & 0o777 == 0o600
    assert api.call("", ORDER, {"Authorization": "Bearer wrong"})[0] == 401
    beyond = {"yes": True, "rights": "owner", "workspace": str(agent.workspace), "deliver": "chat", "timeout": 10**6}
    for field, value in beyond.items():
        status, body = api.call("", ORDER | {field: value})
        assert (status, body["error"]["field"]) == (403, field)
    assert api.call("", {"flow": "review"})[0] == 403
    assert {api.call("", body)[0] for body in [b"{", b"[]", {}, {"prompt": 1}, ORDER | {"kind": "dream"}]} == {400}
    assert [api.call(*each)[0] for each in [(NONE,), ("x",), (f"{NONE}/cancel",)]] == [404, 404, 405]

    id = api.call("", ORDER | {"prompt": "What colour is the shed key?"})[1]["id"]
    assert api.call(f"/{id}?wait=60")[1]["state"] == "succeeded" and not {"read", "shell"} & set(mock.tools)
    assert "blue" not in json.dumps(mock.last)
    # As a schedule named "api-check" would call it.
    owners = submit(agent, "What colour is the shed key?", "--yes", "--id", "api-check-20270101T000000Z-1a2b")
    assert wait_state(agent, owners, "succeeded") and "blue" in json.dumps(mock.last)
    assert api.call(f"/{owners}")[0] == api.call(f"/{owners}/retry", b"")[0] == 404
    assert [task["id"] for task in api.call("?limit=1")[1]["tasks"]] == [id]
    api.service.stop()

    wider = Api(agent, f"workspaces = {agent.workspace}\nrights = owner\nyes = true\nmodels = up/*")
    assert wider.token == api.token
    (agent.workspace / "in").mkdir()
    (agent.workspace / "out").symlink_to(agent.user_home)
    agent.workspace.with_name("work2").mkdir()
    for ending, expected in ("/in", 202), ("/out", 403), ("/..", 403), ("2", 403):
        assert wider.call("", ORDER | {"yes": True, "workspace": f"{agent.workspace}{ending}"})[0] == expected
    assert wider.call("", ORDER | {"model": "other"})[0] == 403
    assert wider.call("", ORDER)[1]["input"] == ORDER | {"workspace": str(agent.workspace), "rights": "owner"}
