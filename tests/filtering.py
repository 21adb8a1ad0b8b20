"""What the tests of filters share."""

from harness import Answer, user
from web import LISTEN, ONE_THREAD, Web


def rules(**chains):
    """Gives the model up/NAME, and a local one called NAME, these filters."""
    return "".join(f"[rule {name}]\nmodel = up/{name}, {name}\nfilters = {chain}\n" for name, chain in chains.items())


def outline(answer):
    """The (type, text) of each run of events between the first and the last."""
    runs = []
    for event in answer.events[1:-1]:
        joins = runs and runs[-1][0] == event["type"] != "tool_call"
        runs.append((event["type"], (runs.pop()[1] if joins else "") + event.get("text", "")))
    return runs


def read_text(call, expected):
    """Reads events until they have brought exactly this text. It hangs if a filter holds some of it back."""
    text = ""
    while len(text) < len(expected):
        text += next(call)["event"].get("text", "")
    assert text == expected


def tool_result(text):
    asked = {"role": "assistant", "tool_calls": [{"id": "c", "name": "fetch", "arguments": "{}"}]}
    return [user("Read it."), asked, {"role": "tool", "tool_call_id": "c", "content": text}]


class Filtered:
    """A daemon with a scripted provider, whose prompts count as staying on the machine and so are not redacted."""

    def __init__(self, start_daemon, provider, config):
        self.daemon = start_daemon(ONE_THREAD + config, arguments=LISTEN)
        self.web, self.provider = Web(self.daemon), provider
        provider.add_to(self.daemon, local=True)

    def submit(self, chain, *steps, **request):
        """The provider answers with these steps, if the request reaches it."""
        self.provider.respond = lambda received: list(steps)
        given = {} if {"messages", "prompt", "input"} & set(request) else {"messages": [user("Hi")]}
        return self.daemon.submit(model=f"up/{chain}", **given, **request)

    def ask(self, chain, *steps, **request):
        return Answer(self.submit(chain, *steps, **request))
