"""Another llmd as a provider, in OpenAI's dialect and in Anthropic's."""

import json

import pytest
from dialects import BELL, PIXEL
from harness import read_until, user
from provider_checks import TOOLS_TEMPLATE, check_chat, check_overflow, check_tool_loop
from scripted_provider import Hold, ScriptedProvider, stop, thinking, tool_use
from web import LISTEN, ONE_THREAD, Web

both_dialects = pytest.mark.parametrize("preset", ["llmd", "anthropic"])


@pytest.fixture(scope="module")
def cloud():
    with ScriptedProvider() as server:
        yield server


@pytest.fixture(scope="module")
def far(start_module_daemon, tiny_gguf, scratch, cloud):
    (scratch / "tools.jinja").write_text(TOOLS_TEMPLATE)
    daemon = start_module_daemon(
        f"{ONE_THREAD}context = 1024\ntemplate_file = {scratch}/tools.jinja\n", arguments=LISTEN
    )
    daemon.add_model(tiny_gguf)
    cloud.add_to(daemon, preset="anthropic")
    return daemon


@pytest.fixture(scope="module")
def near(start_module_daemon, far):
    daemon = start_module_daemon()
    key = far.call("CreateKey", name="near", models=["m", "up/*"])["secret"]
    for preset in ("llmd", "anthropic", "compatible"):
        daemon.add_provider(preset, Web(far).url, preset=preset, key=key)
    return daemon


@both_dialects
def test_a_local_model_there(near, preset):
    model = f"{preset}/m"
    check_chat(near, model, "compatible/m")
    check_tool_loop(near, model)
    check_overflow(near, model, 1024)
    assert json.loads(near.ask("Ring.", model=model, format={"type": "schema", "schema": BELL}).text) == {"n": 3}


@both_dialects
def test_a_message_is_continued(near, far, preset):
    request = {"messages": [user("Hi"), {"role": "assistant", "content": "So"}], "continue_last": True, "max_tokens": 1}
    counts = [d.ask(model=m, **request).usage["prompt_tokens"] for d, m in [(near, f"{preset}/m"), (far, "m")]]
    assert counts[0] == counts[1]


def test_callers_stay_apart_in_its_cache_and_constraints_arrive(near):
    def count_cached(salt):
        return near.ask("z" * 99, model="llmd/m", max_tokens=1, cache_salt=salt).usage["cached_tokens"]

    assert (count_cached("a"), count_cached("b")) == (0, 0) and count_cached("a") > 0
    assert near.ask("Hi", model="llmd/m", format={"type": "choice", "choices": ["ring"]}).text == "ring"


@both_dialects
def test_images_and_signed_thinking_pass_two_gates(near, cloud, preset):
    request = {"model": f"{preset}/up/m", "tools": [{"name": "bell"}]}
    question = {"role": "user", "parts": [{"type": "image", "url": f"data:image/png;base64,{PIXEL}"}]}
    end = stop("tool_use", output_tokens=9, cache_read_input_tokens=7, output_tokens_details={"thinking_tokens": 4})
    cloud.script(thinking("Hm.", signature="c2ln"), tool_use("bell", "{}", id=preset), end)
    answer = near.ask(messages=[question], **request)
    assert cloud.last["messages"][0]["content"][0]["source"]["data"] == PIXEL
    assert [event["text"] for event in answer.of_type("reasoning")] == ["Hm."]
    assert [answer.usage[f"{kind}_tokens"] for kind in ("prompt", "cached", "output", "reasoning")] == [10, 7, 9, 4]

    cloud.script("Done.")
    turn = {"role": "assistant", "tool_calls": [{"id": preset, "name": "bell", "arguments": "{}"}]}
    near.ask(messages=[question, turn, {"role": "tool", "content": "1"}], **request)
    assert cloud.last["messages"][1]["content"][0] == {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}


@both_dialects
def test_a_cancel_goes_all_the_way(near, cloud, preset):
    cloud.script("a", Hold())
    call = near.submit(model=f"{preset}/up/m", messages=[user("Hi")])
    read_until(call, "text")
    call.close()
    assert cloud.requests[-1].hung_up.wait(60)
