"""What must hold for a real server behind llmd, in either dialect. The server has the tiny model."""

import json

from dialects import BELL
from harness import letters, refusal, user

TOOLS_TEMPLATE = """\
{%- for tool in tools or [] %}{{ tool.function.name }}
{% endfor %}
{%- for m in messages %}<|im_start|>{{ m.role }}
{{ m.content or '' }}
{%- for call in m.tool_calls or [] %}<tool_call>\
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def check_chat(daemon, model, reference):
    """`reference` is the same model, reached in another way."""
    messages = [{"role": "system", "content": "Be brief."}, user(letters(model, 99))]
    request = {"messages": messages, "temperature": 0, "max_tokens": 1}
    first, second, wanted = (daemon.ask(model=name, **request) for name in (model, model, reference))
    # A cached prompt rounds differently.
    assert wanted.text in (first.text, second.text)
    assert (second.done["reason"], second.usage["output_tokens"]) == ("length", 1)
    assert first.usage["prompt_tokens"] == second.usage["prompt_tokens"] == wanted.usage["prompt_tokens"]
    assert first.usage["cached_tokens"] < 50 < second.usage["cached_tokens"]


def check_tool_loop(daemon, model):
    request = {"model": model, "tools": [{"name": "bell", "parameters": BELL}], "temperature": 0}
    answer = daemon.ask("Ring.", tool_name="bell", parallel_tool_calls=False, max_tokens=300, **request)
    pieces = [event for event in answer.of_type("tool_call") if event["index"] == 0]
    call = {"id": pieces[0]["id"], "name": pieces[0]["name"], "arguments": "".join(event["text"] for event in pieces)}
    assert (call["name"], json.loads(call["arguments"])) == ("bell", {"n": 3})

    def count_prompt(result):
        turns = [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]
        return daemon.ask(messages=[user("Ring."), *turns], max_tokens=1, **request).usage["prompt_tokens"]

    assert answer.usage["prompt_tokens"] < count_prompt("Rung.") < count_prompt("Rung, and loudly.")


def check_overflow(daemon, model, context):
    error = refusal(daemon.ask, letters(1, 2 * context), model=model)
    assert error.name == "ContextExceeded" and error.parameters["tokens"] > error.parameters["limit"] == context
