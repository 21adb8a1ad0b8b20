"""The Debian packages from install to purge, under real systemd. Only scripts/test-debs runs this.

The tests share one guest, and each goes on from where the last left it."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import tiny
from debian_guest import DebianGuest
from harness import ROOT

APT = "DEBIAN_FRONTEND=noninteractive apt-get --yes --no-install-recommends"
PACKAGES = "llmd libllm1 libllm-dev llm-agent llmd-dkms"
SMOL = "SmolLM2-135M-Instruct-Q8_0"
TINY = "lab/tiny"
# An emulated processor takes seconds for each token, and SmolLM2's default system prompt has twenty.
SETTINGS = '[model Smol*]\nsystem = "Be brief."\ntemperature = 0\ncontext = 256\nblas = no\n'
QUESTION = "What is the capital of France?"

# A Hub and a provider in one. It answers with the files in /media/www, and notes each key that it is given.
STAND_IN = r"""
read -r _ target _
while read -r name value && [ "$name" != $'\r' ]; do
    case ${name,,} in
    content-length:) length=${value%$'\r'} ;;
    authorization:) echo "$value" >>/run/keys ;;
    esac
done
head -c "${length:-0}" >/dev/null
file=/media/www${target%%\?*}
[[ $file != */completions ]] || type=text/event-stream
printf 'HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: %s\r\n' "${type:-application/json}"
printf 'Content-Length: %s\r\n\r\n' "$(stat -c %s "$file")"
cat "$file"
"""
STAND_IN_URL = "http://127.0.0.1:8000"


def write_stand_in_files(www, checkpoint):
    commit = "c" * 40
    folder = checkpoint.write(www / TINY / "resolve" / commit)
    tree = []
    for path in folder.iterdir():
        content = path.read_bytes()
        oid = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
        tree.append({"type": "file", "path": path.name, "size": len(content), "oid": oid})
    chunk = {"choices": [{"index": 0, "delta": {"content": "From afar."}, "finish_reason": "stop"}]}
    texts = {
        f"api/models/{TINY}/revision/main": json.dumps({"id": TINY, "sha": commit}),
        f"api/models/{TINY}/tree/{commit}": json.dumps(tree),
        "v1/models": json.dumps({"data": [{"id": "m"}]}),
        "v1/chat/completions": f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n",
    }
    for name, text in texts.items():
        (www / name).parent.mkdir(parents=True, exist_ok=True)
        (www / name).write_text(text)


@pytest.fixture(scope="session")
def prefix(scratch):
    """The packages' own programs get the model, if it is not there yet, so that no other build is needed."""
    for package in (ROOT / "build" / "debs").glob("*.deb"):
        if package.name.startswith(("llmd_", "libllm1_")):
            subprocess.run(["dpkg-deb", "--extract", package, scratch / "unpacked"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(next(scratch.glob("unpacked/usr/lib/*/libllm.so.1")).parent))
        yield scratch / "unpacked" / "usr"


@pytest.fixture(scope="module")
def guest(scratch, hub_model):
    media = scratch / "media"
    shutil.copytree(os.environ["LLMD_REPOSITORY"], media / "debs")
    (media / "debs").chmod(0o755)
    shutil.copy(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"), media)
    (media / f"{SMOL}.gguf").chmod(0o600)
    (media / "stand-in").write_text(STAND_IN)
    write_stand_in_files(media / "www", tiny.build("qwen2"))
    machine = DebianGuest(scratch, media)
    yield machine
    machine.stop()


@pytest.fixture(autouse=True)
def journal(guest):
    yield
    print(guest.run("journalctl --quiet --output cat --cursor-file /run/cursor --unit llmd --unit llmd.socket"))


def write(guest, path, text):
    guest.run(f"mkdir -p {Path(path).parent}; cat >{path} <<'END'\n{text}\nEND")


def refusal(guest, user, command):
    return guest.run_as(user, f"if {command}; then exit 1; fi")


def ask_tiny(guest, model=TINY):
    guest.run(f"llmctl run {model} Hi --max-tokens 2")
    assert last_record(guest, "end")["outcome"] in ("length", "stop")


def last_record(guest, kind):
    [record] = json.loads(guest.run(f"llmctl audit --json --kind {kind} --last 1"))
    return record


def post(guest, user, path, body):
    body = json.dumps(body)
    head = f"POST {path} HTTP/1.0\\r\\nHost: localhost\\r\\nContent-Type: application/json\\r\\n"
    script = f"exec 3<>/dev/tcp/127.0.0.1/11435; printf '{head}Content-Length: {len(body)}\\r\\n\\r\\n%s' '{body}' >&3"
    head, _, reply = guest.run_as(user, script + "; cat <&3").partition("\r\n\r\n")
    return int(head.split()[1]), json.loads(reply)


def stored_state(guest):
    names = [model["name"] for model in json.loads(guest.run_as("ada", "llmctl list --json"))]
    assert SMOL in names
    # A provider's models are not stored. After a start, a slow guest misses llmd's deadline for asking for them.
    names = [name for name in names if not name.startswith("cloud/")]
    providers = [provider["name"] for provider in json.loads(guest.run("llmctl provider list --json"))]
    return names, providers, guest.run("llmctl audit verify >/dev/null; llmctl audit key; llmctl usage --json")


def test_from_nothing_to_a_users_first_answer(guest):
    steps = {
        "apt install": lambda: guest.run(f"{APT} install llmd"),
        "pull": lambda: guest.run(f"llmctl pull /media/{SMOL}.gguf; llmctl grant user ada {SMOL}"),
        "reload": lambda: write(guest, "/etc/llmd/conf.d/smol.conf", SETTINGS) or guest.run("systemctl reload llmd"),
        "answer": lambda: guest.run_as("ada", f"llmctl run {SMOL} '{QUESTION}' --max-tokens 8"),
    }
    for name, step in steps.items():
        start = time.monotonic()
        output = step()
        print(f"\n{name}: {time.monotonic() - start:.0f} s")
    assert "Paris" in output
    assert guest.run("systemctl is-enabled llmd.socket llmd.service").split() == ["enabled", "enabled"]
    assert guest.run("stat -c '%U %a' /var/lib/llmd") == "llmd 700\n"


def test_the_kernel_says_who_calls_over_tcp(guest):
    request = {"model": SMOL, "messages": [{"role": "user", "content": QUESTION}], "max_tokens": 8}
    status, reply = post(guest, "ada", "/v1/chat/completions", request)
    assert status == 200 and "Paris" in reply["choices"][0]["message"]["content"]
    assert last_record(guest, "end")["user"] == "ada"

    status, reply = post(guest, "bob", "/v1/chat/completions", request)
    assert status in (403, 404) and last_record(guest, "refusal")["user"] == "bob"


def test_grants_and_groups_decide(guest):
    assert "grant" in refusal(guest, "bob", f"llmctl run {SMOL} Hi")
    assert "admin" in refusal(guest, "ada", f"llmctl grant user bob {SMOL}")
    guest.run("usermod --groups llm bob; usermod --groups llm-admin ada")
    assert SMOL in guest.run_as("bob", "llmctl list")
    guest.run_as("ada", "llmctl audit verify")
    guest.run("usermod --groups '' bob; usermod --groups '' ada")
    assert SMOL not in guest.run_as("bob", "llmctl list")


def test_the_service_and_its_engine_are_confined(guest):
    verdict = guest.run("systemd-analyze security llmd.service").splitlines()[-1]
    print(verdict)
    assert float(re.search(r"llmd.service: ([\d.]+)", verdict)[1]) < 2.0
    [engine] = json.loads(guest.run("llmctl ps --json"))
    status = guest.run(f"cat /proc/{engine['pid']}/status")
    assert "CapBnd:\t0000000000000000" in status and guest.run("getent group render | cut -d: -f3").strip() in status
    assert "Landlock version" in guest.run("llmctl doctor")
    assert guest.run("systemd-analyze verify --man=no llmd.service llmd.socket") == ""


def test_the_module_is_built_and_answers_without_a_restart(guest):
    pid = guest.show("llmd", "MainPID")
    guest.run(f"{APT} install llmd-dkms; udevadm settle; llmctl bind /dev/llm0 {SMOL}")
    assert ": installed" in guest.run("dkms status")
    assert "Paris" in guest.run_as("ada", f"exec 3<>/dev/llm0; echo '{QUESTION}' >&3; head -c 30 <&3")
    assert guest.show("llmd", "MainPID") == pid
    guest.run(f"test -L /dev/llm/{SMOL}; llmctl unbind /dev/llm0; llmctl unload {SMOL}")


def test_a_download_is_converted_and_quantized(guest):
    write(guest, "/run/systemd/system/stand-in.socket", "[Socket]\nListenStream=127.0.0.1:8000\nAccept=yes")
    service = "[Service]\nExecStart=bash /media/stand-in\nStandardInput=socket\nStandardError=journal"
    write(guest, "/run/systemd/system/stand-in@.service", service)
    guest.run("systemctl daemon-reload; systemctl start stand-in.socket")
    guest.run(f"HF_ENDPOINT={STAND_IN_URL} llmctl pull {TINY} --quantize Q4_K_M")
    ask_tiny(guest)


def test_a_c_program_builds_and_is_answered(guest):
    guest.run(f"{APT} install libllm-dev gcc libc6-dev pkgconf")
    guest.run(f"llmctl alias default {TINY}; llmctl grant user ada {TINY}")
    guest.run_as("ada", "cc /usr/share/doc/libllm-dev/examples/hello.c $(pkg-config --cflags --libs llm); ./a.out")
    record = last_record(guest, "end")
    assert record["user"] == "ada" and record["outcome"] in ("length", "stop")


def test_a_model_is_used_in_place_but_not_from_tmp(guest):
    [file] = json.loads(guest.run(f"llmctl show {TINY} --json"))["files"]
    guest.run(f"install -Dm644 {file} /home/shared/home.gguf; install -m644 {file} /tmp/tmp.gguf")
    guest.run("llmctl pull --in-place /home/shared/home.gguf")
    ask_tiny(guest, "home")
    assert "of its own" in refusal(guest, "root", "llmctl pull --in-place /tmp/tmp.gguf")
    guest.run("llmctl pull /tmp/tmp.gguf")


def test_credentials_reach_a_provider_and_unseal_a_model(guest):
    guest.run("llmctl seal --new-key /root/seal.key; echo sesame >/root/cloud.key")
    drop_in = "[Service]\nLoadCredential=seal:/root/seal.key\nLoadCredential=cloud:/root/cloud.key"
    write(guest, "/etc/systemd/system/llmd.service.d/keys.conf", drop_in)
    guest.run("systemctl daemon-reload; systemctl restart llmd; llmctl seal tmp --credential seal")
    ask_tiny(guest, "tmp")
    guest.run(f"llmctl provider add cloud {STAND_IN_URL}/v1 --credential cloud; llmctl grant user ada 'cloud/*'")
    assert guest.run_as("ada", "llmctl run cloud/m Hi").strip() == "From afar."
    assert "Bearer sesame" in guest.run("cat /run/keys")


def test_rules_see_units_and_sandboxes_and_a_mistake_fails_the_reload(guest):
    rules = f"[rule job]\nunit = job.service\nallow = {TINY}\n[rule box]\nsandboxed = yes\ndeny = *"
    write(guest, "/etc/llmd/conf.d/rules.conf", rules)
    guest.run("systemctl reload llmd")
    job = "systemd-run --quiet --wait --pipe --collect --unit job --uid bob"
    assert TINY in guest.run(f"{job} llmctl list")
    assert TINY not in guest.run(f"{job} --property PrivateTmp=yes llmctl list")

    pid = guest.show("llmd", "MainPID")
    guest.run("echo nonsense >>/etc/llmd/conf.d/rules.conf")
    refusal(guest, "root", "systemctl reload llmd")
    assert (guest.show("llmd", "MainPID"), guest.show("llmd", "ActiveState")) == (pid, "active")
    assert TINY in guest.run(f"{job} llmctl list")
    guest.run("rm /etc/llmd/conf.d/rules.conf; systemctl kill --kill-whom main --signal HUP llmd")
    guest.run(f"while {job} llmctl list | grep {TINY}; do sleep 1; done")


def test_a_rule_on_executables_needs_the_manuals_drop_in(guest):
    write(guest, "/etc/llmd/conf.d/rules.conf", f"[rule tool]\nexecutable = /usr/bin/llmctl\nallow = {TINY}")
    assert "CAP_SYS_PTRACE" in guest.run("llmctl reload")
    assert TINY not in guest.run_as("bob", "llmctl list")

    [drop_in] = re.findall(r"```\n([^`]*CAP_SYS_PTRACE[^`]*)```", (ROOT / "man" / "llmd.8.scd").read_text())
    write(guest, "/etc/systemd/system/llmd.service.d/trace.conf", drop_in)
    guest.run("systemctl daemon-reload; systemctl restart llmd")
    guest.run_as("bob", f"llmctl run {TINY} Hi --max-tokens 2")
    [engine] = json.loads(guest.run("llmctl ps --json"))
    assert "CapPrm:\t0000000000000000" in guest.run(f"cat /proc/{engine['pid']}/status")
    guest.run("rm /etc/systemd/system/llmd.service.d/trace.conf /etc/llmd/conf.d/rules.conf")
    guest.run("systemctl daemon-reload; systemctl restart llmd")


def test_a_call_starts_the_stopped_service_with_all_that_it_had(guest):
    before = stored_state(guest)
    guest.run("systemctl stop llmd")
    assert (guest.show("llmd", "ActiveState"), guest.show("llmd", "Result")) == ("inactive", "success")
    assert stored_state(guest) == before

    guest.run("systemctl stop llmd")
    assert post(guest, "ada", "/api/show", {"model": TINY})[0] == 200


def test_the_watchdog_replaces_a_daemon_that_hangs(guest):
    before, pid = stored_state(guest), guest.show("llmd", "MainPID")
    guest.run(f"sleep 70; kill -STOP {pid}; while kill -0 {pid} 2>/dev/null; do sleep 1; done")
    assert stored_state(guest) == before
    assert guest.run("journalctl --quiet --unit llmd --grep 'Watchdog timeout' | wc -l") == "1\n"
    assert guest.show("llmd", "NRestarts") == "1"


def test_the_agents_unit_runs_a_tool_in_the_sandbox(guest):
    guest.run(f"{APT} install llm-agent; loginctl enable-linger ada; systemctl start user@$(id -u ada)")
    assert "disabled" in refusal(guest, "ada", "systemctl --user is-enabled llm-agent")
    command = "touch /home/ada/outside; grep Seccomp /proc/self/status >inside"
    flow = f"version: 1\nsteps:\n  touch:\n    shell: {command}"
    script = f"""
systemctl --user enable --now llm-agent
mkdir work; cd work; echo '{flow}' >flow.yaml
llm-agent flow run flow.yaml --background --yes
timeout 600 sh -c 'until [ -s inside ]; do sleep 1; done'
"""
    guest.run_as("ada", script)
    assert "Seccomp:\t2" in guest.run("test ! -e /home/ada/outside; cat /home/ada/work/inside")
    assert "From afar." in guest.run_as("ada", "cd work; llm-agent -m cloud/m -p Hi")
    guest.run_as("ada", "systemctl --user disable --now llm-agent")


def test_manuals_and_completions_are_installed(guest):
    pages = [path.stem for path in (ROOT / "man").glob("*.scd")] + ["llm_prompt.3"]
    files = [f"man/man{page[-1]}/{page}.gz" for page in pages] + ["doc/llmd/docs/install.md"]
    for name in "llmctl", "llm-agent":
        files += [f"bash-completion/completions/{name}", f"zsh/vendor-completions/_{name}"]
    guest.run(f"cd /usr/share; ls -L {' '.join(files)}")


def test_the_bundled_libraries_lead_to_their_source(guest):
    if guest.run("cat /usr/lib/llmd/runtime/origin") != "Debian testing\n":
        pytest.skip("libllama is not Debian's")
    sources = dict(name.split("_") for name in guest.run("ls /usr/share/doc/llmd/runtime-sources").split())
    assert {"llama.cpp", "ggml", "openblas"} <= sources.keys()
    assert f"GLIBC {sources['glibc'].removesuffix('.gz')})" in guest.run("/usr/lib/llmd/runtime/ld.so --version")


def test_an_upgrade_keeps_the_state_the_settings_and_the_sockets(guest):
    guest.run("echo '# mine' >>/etc/llmd/llmd.conf")
    before, pid = stored_state(guest), guest.show("llmd", "MainPID")
    listening_since = guest.show("llmd.socket", "ActiveEnterTimestampMonotonic")
    guest.run(f"{APT} install --reinstall llmd libllm1; grep '# mine' /etc/llmd/llmd.conf")
    assert guest.show("llmd", "MainPID") not in (pid, "0")
    assert guest.show("llmd.socket", "ActiveEnterTimestampMonotonic") == listening_since
    assert stored_state(guest) == before
    ask_tiny(guest)


def test_remove_and_purge_keep_the_data(guest):
    before = stored_state(guest)
    guest.run(f"{APT} remove {PACKAGES}; test -f /etc/llmd/llmd.conf; test ! -e /usr/lib/llmd")
    assert "llm" not in guest.run("dkms status")
    assert {guest.show(unit, "ActiveState") for unit in ("llmd.service", "llmd.socket")} == {"inactive"}

    output = guest.run(f"rm /etc/llmd/conf.d/smol.conf; {APT} purge llmd; test ! -e /etc/llmd; test ! -e /run/llmd")
    assert "stay in /var/lib/llmd" in output
    guest.run(f"{APT} install llmd")
    assert stored_state(guest) == before
