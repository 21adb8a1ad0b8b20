"""Pulling from a mock Hub: choosing files, converting, credentials and proxies."""

import base64

import pytest
import tiny
from harness import CallError
from loopback import Certificate
from mock_hub import MockHub, MockProxy
from pulling import Store, isolated_environment, rewrite_gguf, sha256

TOKEN = "hf_onlyForTheMockHub"


@pytest.fixture
def hub():
    with MockHub() as hub:
        yield hub


def test_a_gguf_is_stored_as_it_is(store, hub, weights):
    hub.add("test/tiny", {"README.md": b"hello", "tiny.Q8_0.gguf": weights})
    replies = list(store.daemon.open("Pull", more=True, source="hf.co/test/tiny:Q8_0"))
    (model,) = replies[-1]["models"]
    assert (model["name"], model["digest"], model["size"]) == ("test/tiny:Q8_0", sha256(weights), len(weights))
    assert store.content("test/tiny:Q8_0") == weights
    store.check_tidy()

    progress = [reply["progress"] for reply in replies[:-1]]
    downloading = [item for item in progress if item["status"] == "downloading"]
    assert progress[0] == {"status": "resolving"}
    assert (downloading[0]["completed"], downloading[-1]["completed"]) == (0, len(weights))
    assert {(item["file"], item["digest"], item["total"]) for item in downloading} == {
        ("tiny.Q8_0.gguf", sha256(weights), len(weights))
    }


CATALOGUE = [
    "m-Q4_K_M.gguf",
    "m-Q4_K.gguf",
    "m-IQ4_XS.gguf",
    "m-Q4_0.gguf",
    "m-Q4_0_4_4.gguf",
    "m.q8_0.GGUF",
    "m-BF16.gguf",
    "m-UD-Q2_K_XL.gguf",
    "Q6_K/m.gguf",
    "my files/m #1.gguf",
    "mmproj-m-F16.gguf",
    "mmproj-Q8_0.gguf",
]


def test_the_tag_picks_one_file(store, hub, weights):
    hub.page_size = 5
    hub.add("o/r", dict.fromkeys(CATALOGUE, weights))
    for source, name, file in [
        ("o/r", "o/r", "m-Q4_K_M.gguf"),
        ("huggingface.co/o/r:latest", "o/r", "m-Q4_K_M.gguf"),
        ("o/r:q4_k", "o/r:q4_k", "m-Q4_K.gguf"),
        ("o/r:Q4_0", "o/r:Q4_0", "m-Q4_0.gguf"),
        ("o/r:Q8_0", "o/r:Q8_0", "m.q8_0.GGUF"),
        ("o/r:Q6_K", "o/r:Q6_K", "Q6_K/m.gguf"),
        ("o/r:ud-q2_k_xl", "o/r:ud-q2_k_xl", "m-UD-Q2_K_XL.gguf"),
        ("o/r:M-IQ4_XS.gguf", "o/r:M-IQ4_XS.gguf", "m-IQ4_XS.gguf"),
        ("https://huggingface.co/o/r/blob/main/my%20files/m%20%231.gguf?x=1", "o/r:my files/m #1.gguf", "m #1.gguf"),
    ]:
        hub.cdn_requests.clear()
        store.pull(source)
        assert name in store.models() and len(hub.downloads(file)) == len(hub.downloads()) == 1, source

    hub.cdn_requests.clear()
    assert "already quantized" in store.refuse("o/r:Q8_0", "--quantize", "Q4_0") and hub.downloads() == []
    for tag in ["F16", "Q4_XS", "Q2_K", "mmproj-Q8_0.gguf"]:
        message = store.refuse(f"o/r:{tag}")
        assert f"no GGUF file for '{tag}'" in message and "Q4_K_M" in message and "BF16" in message


def test_without_a_tag(store, hub, weights):
    hub.add("o/only", {"odd.gguf": weights, "mmproj.gguf": b"x"})
    hub.add("o/eight", {"m-Q2_K.gguf": b"x", "m-Q8_0.gguf": weights})
    hub.add("o/none", {"m-Q2_K.gguf": b"x", "m-Q3_K_S.gguf": b"x"})
    hub.add("o/twins", {"a-Q4_K_M.gguf": b"x", "b-Q4_K_M.gguf": b"x"})
    store.pull("o/only")
    store.pull("o/eight")
    assert "Q2_K, Q3_K_S" in store.refuse("o/none")
    assert "a-Q4_K_M.gguf, b-Q4_K_M.gguf" in store.refuse("o/twins")


def test_split_files(store, hub, tiny_gguf, tmp_path):
    parts = {f"F16/{path.name}": path.read_bytes() for path in rewrite_gguf(tiny_gguf, tmp_path / "m.gguf", n_parts=3)}
    hub.add("o/r", parts | {"m-Q2_K.gguf": b"x"})
    store.pull("o/r:f16")
    assert [path.read_bytes() for path in store.files("o/r:f16")] == list(parts.values())
    assert store.models()["o/r:f16"]["digest"] == sha256(b"".join(parts.values()))

    store.pull("o/r", "--quantize", "q8_0")
    assert store.models()["o/r"]["quantization"] == "Q8_0" and len(store.files("o/r")) == 1

    hub.cdn_requests.clear()
    hub.add("o/gap", {name: content for name, content in parts.items() if "00002-of" not in name})
    assert "lacks F16/m-00002-of-00003.gguf" in store.refuse("o/gap") and hub.downloads() == []


@pytest.mark.parametrize("variant", ["llama3", "bert-cased"])
def test_a_checkpoint_is_converted(store, hub, tmp_path, variant):
    checkpoint = tiny.build(variant)
    checkpoint.files |= {"pytorch_model.bin": b"x", "onnx/model.safetensors": b"x"}
    hub.add("o/r", checkpoint.write(tmp_path / "r"))
    store.pull("o/r")
    assert not [seen for seen in hub.requests if "onnx" in seen.path or "pytorch" in seen.path]
    store.pull("o/r:q4_0")
    store.pull("o/r", "--quantize", "F16", "--name", "r")
    assert {name: model["quantization"] for name, model in store.models().items()} == {
        "o/r": "Q8_0",
        "o/r:q4_0": "Q4_0",
        "r": "F16",
    }
    assert store.content("r") == checkpoint.write_gguf(tmp_path / "r.gguf").read_bytes()
    assert store.models()["o/r"]["digest"] == sha256(store.content("o/r"))


def test_a_hopeless_checkpoint_costs_no_weights(store, hub, tmp_path):
    unknown = tiny.build("qwen2", architectures=["OddForCausalLM"], model_type="odd")
    escaping = tiny.build("llama3")
    escaping.files["model.safetensors.index.json"] = {"weight_map": {"a": "../../x.safetensors"}}
    odd_tokenizer = tiny.build("qwen2")
    odd_tokenizer.files["tokenizer.json"] = odd_tokenizer.files["tokenizer.json"] | {"model": {"type": "Abacus"}}
    for name, checkpoint, word in [("a", unknown, "Odd"), ("b", escaping, "../"), ("c", odd_tokenizer, "tokenizer")]:
        hub.add(f"o/{name}", checkpoint.write(tmp_path / name))
        assert word in store.refuse(f"o/{name}")

    hub.add("o/r", tiny.build("qwen2").write(tmp_path / "r"))
    hub.add("o/pickle", {"config.json": b"{}", "pytorch_model.bin": b"x"})
    assert "must be a quantization" in store.refuse("o/r:7b")
    assert "give one of them" in store.refuse("o/r:Q4_0", "--quantize", "Q8_0")
    assert "Q4_K_M" in store.refuse("o/r", "--quantize", "Q9")
    assert "safetensors" in store.refuse("o/pickle")
    assert hub.downloads() == []


def test_too_many_files_in_all_cost_no_weights(store, hub, tmp_path):
    shards = {f"{number}.safetensors": b"x" for number in range(251)}
    checkpoint = tiny.build("qwen2")
    checkpoint.files |= shards | {"model.safetensors.index.json": {"weight_map": {name: name for name in shards}}}
    hub.add("o/r", checkpoint.write(tmp_path / "r"))
    assert "limit of 252 files" in store.refuse("o/r") and hub.downloads() == []


def test_unsafe_paths_in_a_listing_are_ignored(store, hub, weights):
    hub.add("o/r", dict.fromkeys(["../up.gguf", "/root.gguf", "a/../b.gguf", "esc\x1b[2J.gguf"], weights))
    assert "no GGUF file" in store.refuse("o/r")


def test_revisions_and_renames(store, hub, weights):
    old = hub.add("o/r", {"old.gguf": weights})
    hub.add("o/r", {"pr.gguf": weights}, branch="refs/pr/1")
    hub.add("o/r", {"new.gguf": weights})
    hub.renamed["o/former"] = "o/r"
    for source, file in [(f"o/r@{old}", "old.gguf"), ("o/r@refs/pr/1", "pr.gguf"), ("o/former", "new.gguf")]:
        store.pull(source)
        assert source in store.models() and hub.downloads()[-1].path.endswith(file)
    assert "no revision 'v9'" in store.refuse("o/r@v9")


def test_all_files_come_from_one_commit(store, hub, tmp_path):
    hub.add("o/r", tiny.build("llama3").write(tmp_path / "r"))
    hub.on_listed = lambda: hub.add("o/r", {"README.md": b"moved on"})
    store.pull("o/r")
    assert store.models()["o/r"]["architecture"] == "llama"


def test_a_second_pull_replaces_the_model_but_a_failed_one_does_not(store, hub, tiny_gguf, weights, tmp_path):
    newer = rewrite_gguf(tiny_gguf, tmp_path / "n.gguf", {"general.name": "newer"})[0].read_bytes()
    for content in [weights, newer]:
        hub.add("o/r", {"m.gguf": content})
        store.pull("o/r")
    hub.add("o/r", {"m.gguf": weights[:-100]})
    assert "m.gguf is cut short" in store.refuse("o/r")
    assert store.content("o/r") == newer


def test_missing_private_and_gated_repositories(store, hub, weights):
    hub.add("o/private", {"m.gguf": weights}, token=TOKEN)
    hub.add("o/gated", {"m.gguf": weights}, token=TOKEN, gated=True)
    for name in ["o/missing", "o/private"]:
        assert f"{name} was not found" in (message := store.refuse(name)) and "set HF_TOKEN" in message
    assert "o/gated is gated" in (message := store.refuse("o/gated")) and "set HF_TOKEN" in message
    assert "your token" in store.refuse("o/gated", env={"HF_TOKEN": "hf_other"})
    assert "odd character" in store.refuse("o/private", env={"HF_TOKEN": "hf_a\r\nX-Injected: 1"})
    store.pull("o/gated", env={"HF_TOKEN": TOKEN})


def test_the_token_reaches_the_hub_alone(store, hub, weights, tmp_path):
    hub.add("o/r", {"m.gguf": weights}, token=TOKEN)
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n")
    printed = store.pull("o/r", env={"HF_HOME": str(tmp_path)}) + store.pull("o/r", env={"HF_TOKEN": TOKEN})
    assert {seen.headers["authorization"] for seen in hub.requests} == {f"Bearer {TOKEN}"}
    assert [seen.headers.get("authorization") for seen in hub.cdn_requests] == [None, None]
    stored = [path.read_bytes() for path in [store.daemon.log, *store.daemon.home.rglob("*")] if path.is_file()]
    assert TOKEN not in printed and not any(TOKEN.encode() in content for content in stored)


def test_the_service_has_settings_of_its_own(start_daemon, hub, weights, tmp_path):
    hub.add("o/r", {"m.gguf": weights}, token=TOKEN)
    (tmp_path / "secret").write_text(TOKEN)
    with MockProxy() as proxy, MockHub() as other:
        config = f"[hub]\nendpoint = {hub.url}/\ntoken_file = {tmp_path}/secret\nproxy = {proxy.url}\n"
        store = Store(start_daemon(config, env=isolated_environment(tmp_path, other.url)))
        store.pull("o/r", env={"HF_ENDPOINT": ""})
        assert len(proxy.requests) == len(hub.requests) + len(hub.cdn_requests) and other.requests == []
        assert "not found" in store.refuse("o/r")
        assert {seen.headers.get("authorization") for seen in other.requests} == {None}


def test_the_callers_proxy(store, hub, weights):
    hub.add("o/r", {"m.gguf": weights})
    with MockProxy("Basic " + base64.b64encode(b"me:sesame").decode()) as proxy:
        store.pull("o/r", env={"http_proxy": proxy.url, "no_proxy": "example.org,127.0.0.1"})
        assert proxy.requests == []
        store.pull("o/r", env={"http_proxy": proxy.url.replace("//", "//me:sesame@")})
        assert proxy.requests[-1].path.endswith("m.gguf")
        assert "proxy wants" in store.refuse("o/r", env={"http_proxy": proxy.url})
        assert "sesame" not in store.refuse("o/r", env={"http_proxy": "http://me:sesame@127.0.0.1:port"})


def test_tls(start_daemon, hub, weights, tmp_path):
    certificate = Certificate(tmp_path)
    with MockHub(tls=certificate.context) as secure, MockProxy() as proxy:
        secure.add("o/r", {"m.gguf": weights})
        environment = isolated_environment(tmp_path, secure.url)
        assert "cannot trust" in Store(start_daemon(env=environment)).refuse("o/r")

        store = Store(start_daemon(env=environment | {"SSL_CERT_FILE": str(certificate.path), "CURL_CA_BUNDLE": ""}))
        store.pull("o/r", env={"HTTPS_PROXY": proxy.url})
        assert {seen.method for seen in proxy.requests} == {"CONNECT"}

        secure.spoil("m.gguf", status=302, headers={"Location": f"{hub.url}/o/r/resolve/main/m.gguf"})
        assert "cannot fetch m.gguf" in store.refuse("o/r") and hub.requests == []


def test_bad_names_and_endpoints(store, hub):
    for source in ["llama3", "o/", "o/r:", "o/r@", "o/../r", "o/r r", "o/r@../x", "https://example.org/o/r", ""]:
        with pytest.raises(CallError, match="InvalidRequest.*OWNER/REPO"):
            list(store.daemon.open("Pull", more=True, source=source))
    assert "http or https" in store.refuse("o/r", env={"HF_ENDPOINT": "file:///nowhere"})
    assert hub.requests == []
