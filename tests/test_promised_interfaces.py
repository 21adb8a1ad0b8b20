"""Programs that were written against a release still work, and each checker catches the breaks that it is for."""

import json
import subprocess
import sys
from types import ModuleType

import pytest
from harness import ROOT, is_sanitized
from promises import abi, list_releases, load, names, record, reports, varlink
from tasks import Api
from web import Web

pytestmark = pytest.mark.skipif(is_sanitized(), reason="the interfaces are the same in both builds")


@pytest.fixture(params=list_releases(), ids=lambda path: path.name)
def release(request):
    return request.param


def test_there_is_a_release():
    assert list_releases()[0].name == "0.1"


def test_a_release_is_not_recorded_twice(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["record"])
    monkeypatch.setattr(record, "find_folder", lambda: tmp_path)
    with pytest.raises(SystemExit, match="exists, and a released folder never changes"):
        record.main()


def test_libllm_and_the_module(release, prefix):
    promised = load(release, "abi")
    assert "llm_prompt" in promised["library"]["symbols"]["LIBLLM_1"] and len(promised["headers"]) >= 2
    assert abi.find_library_breaks(promised["library"], prefix / "lib" / promised["library"]["soname"]) == []
    for name, header in promised["headers"].items():
        assert abi.find_header_breaks(header, prefix / "include" / name) == []


@pytest.mark.parametrize(
    "name, old, new, broken",
    [
        ("llm.h", "LLM_ROLE_USER = 1", "LLM_ROLE_USER = 7", "LLM_ROLE_USER == 1"),
        ("llm.h", "LLM_ROLE_USER = 1,", "", "LLM_ROLE_USER == 1"),
        ("llm.h", "LLM_CALL_MORE 0x1U", "LLM_CALL_MORE 0x2U", "LLM_CALL_MORE == 1"),
        ("llm.h", "int64_t seed", "int seed", "llm_request_set_seed"),
        ("llm.h", "double llm_event_score", "float llm_event_score", "llm_event_score"),
        ("llm.h", "void llm_close(LlmClient *client);", "", "llm_close"),
        ("llm.h", "int64_t seed", "int64_t value", None),
        ("llm.h", "LLM_ROLE_USER = 1,", "LLM_ROLE_USER = 1, LLM_ROLE_NEW = 99,", None),
        ("llm_dev.h", "0x02)", "0x04)", "LLM_CANCEL == 48386"),
        ("llm_dev.h", "__u32 request_len;", "__u32 more, request_len;", "offsetof(struct llm_submit, request_len)"),
        ("llm_dev.h", "__u32 head;", "__s32 head;", "->head), __u32)"),
        ("llm_dev.h", "__u32 reserved2[30];", "__u32 reserved2[31];", "sizeof(struct llm_ring) == 256"),
        ("llm_dev.h", "message[LLM_MESSAGE_SIZE];", "message[LLM_MESSAGE_SIZE]; __u32 more;", None),
        ("llm_dev.h", "__u32 reserved;", "__u32 put_to_use;", None),
        ("llm_dev.h", "#define LLM_DEV_VERSION", "#define LLM_DEV_VERSION 1 +", None),
    ],
)
def test_the_checker_of_headers(prefix, tmp_path, name, old, new, broken):
    text = (prefix / "include" / name).read_text()
    assert old in text
    (tmp_path / name).write_text(text.replace(old, new, 1))
    breaks = abi.find_header_breaks(load(list_releases()[0], "abi")["headers"][name], tmp_path / name)
    assert any(broken in found for found in breaks) if broken else breaks == []


def test_the_checker_of_libraries(tmp_path):
    def build(script, soname="libx.so.1"):
        (tmp_path / "x.sym").write_text(script)
        flags = ["-shared", "-nostdlib", f"-Wl,-soname={soname},--version-script=x.sym"]
        subprocess.run(["cc", *flags, "x.o", "-o", "x.so"], cwd=tmp_path, check=True)
        return tmp_path / "x.so"

    source, first = b"void a(void) {} void b(void) {} void c(void) {}", "V1 { global: a; b; local: *; };"
    subprocess.run(["cc", "-c", "-fPIC", "-xc", "-", "-o", tmp_path / "x.o"], input=source, check=True)
    promised = abi.describe_library(build(first))
    for arguments, breaks in {
        (first + "V2 { c; } V1;",): [],
        (first, "libx.so.2"): ["the soname is no longer libx.so.1"],
        (first.replace("b;", ""),): ["b@V1 is gone"],
        (first.replace("b;", "") + "V2 { b; } V1;",): ["b@V1 is gone"],
        (first.replace("b;", "b; c;"),): ["c is new, and needs a newer node than V1"],
    }.items():
        assert abi.find_library_breaks(promised, build(*arguments)) == breaks


def test_varlink(release, mocked):
    served = mocked[0].call("org.varlink.service.GetInterfaceDescription", interface="io.llmd")["description"]
    promised = (release / "io.llmd.varlink").read_text()
    assert len(varlink.parse(promised)) == sum(line[:1].isalpha() for line in promised.splitlines())
    assert varlink.find_breaks(promised, served) == []

    name = "io.llmd.filter.varlink"
    assert varlink.find_breaks((release / name).read_text(), (ROOT / "src/protocol" / name).read_text(), False) == []


INTERFACE = """interface io.example
type Tree (name: string, kids: ?[]Tree)  # of any depth
method Plant(tree: Tree, soil: (clay, sand), depth: ?int) -> (height: float, ages: [string]int, note: ?string)
method Fell() -> ()
error Dry (days: int)"""


@pytest.mark.parametrize(
    "old, new, as_server, as_client",
    [
        ("method Fell() -> ()", "", "method Fell is gone", ...),
        ("error Dry", "error Arid", "error Dry is gone", ...),
        ("io.example", "io.other", "interface io.example is gone", ...),
        ("Tree", "Bush", "type Tree is gone", ...),
        (", depth: ?int", "", "Plant.depth is gone", ...),
        (", note: ?string", "", "Plant.note is gone", ...),
        ("clay, ", "", "Plant.soil.clay is gone", ...),
        ("name: string", "name: int", "Tree.name has another type", ...),
        ("[string]int", "[string]float", "Plant.ages has another type", ...),
        ("[string]int", "[]int", "Plant.ages has another type", ...),
        ("days: int", "days: ?int", "Dry.days has become optional", None),
        ("depth: ?int", "depth: int", "Plant.depth has become required", None),
        ("Fell()", "Fell(axe: bool)", "Fell.axe is new and required", None),
        ("name: string", "name: string, age: int", "Tree.age is new and required", None),
        ("height: float", "height: ?float", "Plant.height has become optional", None),
        ("-> ()", "-> (logs: int)", None, "Fell.logs is new and required"),
        ("note: ?string", "note: string", None, "Plant.note has become required"),
        ("name: string", "name: ?string", None, "Tree.name has become optional"),
        ("Fell()", "Fell(axe: ?bool)", None, None),
        ("sand", "sand, loam", None, None),
        ("error", "method Water() -> ()\nerror Wet ()\nerror", None, None),
    ],
)
def test_the_checker_of_varlink(old, new, as_server, as_client):
    for serves, broken in {True: as_server, False: as_server if as_client is ... else as_client}.items():
        assert varlink.find_breaks(INTERFACE, INTERFACE.replace(old, new), serves) == ([broken] if broken else [])


def test_commands_and_options(release, prefix):
    promised = set(load(release, "names")["commands"])
    assert {"llmd --listen VALUE", "llmctl key create", "llmctl run -n VALUE", "llm-agent kb add --recall"} < promised
    assert promised - set(names.list_commands(prefix / "bin")) == set()


@pytest.mark.parametrize("file", ["llmd.conf", "llm-agent.conf"])
def test_settings(release, prefix, file):
    promised = load(release, "names")["settings"][file]
    assert len(promised) > 90 and names.find_settings_breaks(prefix / "bin", file, promised) == {}


def test_the_checker_of_settings(prefix):
    gone = ["[models] colour = 1", "[colours] red = 1", "[models] kv_type = q2", "[models] threads = yes"]
    settings = ["[models] threads = 1", *gone, "[rule NAME] weight = 1"]
    assert list(names.find_settings_breaks(prefix / "bin", "llmd.conf", settings)) == gone


def test_http_routes(release, mocked):
    def is_gone(route):
        method, path = route.replace("*", "x").split()
        reply = Web(mocked[0], unix=True).call(path, b"[" if method == "POST" else None, method=method)
        return reply.status == 405 or "has no route" in reply.text

    promised, gone = load(release, "names")["routes"], ["GET /v1/nothing", "POST /api/nothing", "GET /v1/messages"]
    assert {"POST /v1/chat/completions", "POST /v1/messages", "GET /api/tags"} < set(promised)
    assert list(filter(is_gone, promised + gone)) == gone


def test_the_task_api(release, agent):
    def is_gone(route):
        method, path = route.replace("*", "api-" + "0" * 24).split()
        status, reply = api.call(path.removeprefix("/v1/tasks"), b"[" if method == "POST" else None)
        return status == 405 or "no such route" in json.dumps(reply)

    api, promised = Api(agent), load(release, "names")["task_api"]
    gone = ["GET /v1/tasks/*/nothing", "GET /v1/tasks/*/cancel"]
    assert "POST /v1/tasks" in promised["routes"] and list(filter(is_gone, promised["routes"] + gone)) == gone
    assert "prompt: string" in promised["fields"] and set(promised["fields"]) <= set(
        names.describe_task_api()["fields"]
    )


def test_the_python_package(release):
    assert names.find_python_breaks(load(release, "names")["python"], record.describe_package()) == []


PACKAGE = """
__all__ = ["ask", "Client"]
def ask(text, model=None, *, seed=0, **more): pass
class Client:
    url: str
    async def chat(self, text): pass
    def _inner(self): pass
"""


@pytest.mark.parametrize(
    "old, new, broken",
    [
        ('"ask", ', "", ["p.ask"]),
        ("text, model=None", "model, text=None", ["p.ask"]),
        ("model=None", "model", ["p.ask"]),
        ("model=None, *", "*, model=None", ["p.ask"]),
        ("seed=0", "salt=0", ["p.ask"]),
        ("seed=0", "seed=0, key", ["p.ask"]),
        (", **more", "", ["p.ask"]),
        ("async def", "def", ["p.Client.chat"]),
        ("url: str", "", ["p.Client.url"]),
        ("model=None, *, seed=0", "model=None, seed=1, more_=2", []),
        ("(text,", "(text='',", []),
        ("_inner", "added", []),
    ],
)
def test_the_checker_of_python(old, new, broken):
    def describe(source):
        exec(source, vars(module := ModuleType("p")))
        return names.describe_python(module, "p")

    assert names.find_python_breaks(describe(PACKAGE), describe(PACKAGE.replace(old, new))) == broken


def test_the_checker_of_reports():
    promised = {"keys": [{"name": "a", "on": True}]}
    for today, differences in [
        ({"keys": [{"name": "a", "on": True, "new": 1}], "more": 2}, []),
        ({"keys": [{"name": "a"}]}, [".keys[0].on is gone"]),
        ({"keys": [{"name": "a", "on": 1}]}, [".keys[0].on was True, and is 1"]),
        ({"keys": []}, [f".keys was {promised['keys']}, and is []"]),
    ]:
        assert reports.find_differences(promised, today) == differences
