"""What the tests of the Anthropic, Responses and Ollama routes share."""

import json

import pytest
import tiny
from scripted_provider import delta
from web import LISTEN, ONE_THREAD, Web

REMOTE = "up/m"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
STRICT_TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'system' and not loop.first %}{{ raise_exception('late') }}{% endif %}"
    "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think></think>{% endif %}"
)
CONFIG = """
[http]
# A keep-alive would send a 200 ahead of the error that a test expects.
keep_alive = 1h
[model short]
context = 512
[model strict]
template_file = {template}
[model e]
context = 128
"""

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


BELL = record(n={"const": 3})


def more_arguments(piece, index):
    return delta(tool_calls=[{"index": index, "function": {"arguments": piece}}])


def calls_of(message):
    """The (id, name, arguments) of each call in a message that a provider got."""
    return [(c["id"], c["function"]["name"], json.loads(c["function"]["arguments"])) for c in message["tool_calls"]]


class Served:
    """A daemon with tiny models: `m`; `short`, with a small context; `strict`, whose template refuses a late system
    turn and can switch thinking off; and `e`, which embeds. REMOTE is the scripted provider's."""

    def __init__(self, start_daemon, provider, tiny_gguf, folder):
        template = folder / "strict.jinja"
        template.write_text(STRICT_TEMPLATE)
        self.daemon = start_daemon(ONE_THREAD + CONFIG.format(template=template), arguments=LISTEN)
        self.web = Web(self.daemon)
        for name in ["m", "short", "strict"]:
            self.daemon.add_model(tiny_gguf, name)
        self.daemon.add_model(tiny.build("bert-cased").write_gguf(folder / "e.gguf"), "e")
        provider.add_to(self.daemon)
        self.provider, self.script = provider, provider.script

    @property
    def sent(self):
        """The body that the provider got last."""
        return self.provider.last
