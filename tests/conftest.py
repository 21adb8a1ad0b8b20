import os
import shutil
import tempfile
from pathlib import Path

import pytest
import tiny
from agents import Agent, Mock, noon_zone
from dialects import Served
from harness import DEPS, SMOLLM, Daemon, install
from pulling import Store, isolated_environment
from redis_server import RedisServer
from scripted_daemon import ScriptedDaemon
from scripted_provider import ScriptedProvider

# Any user may search this folder, unlike pytest's own.
_SCRATCH_MODE = 0o755


@pytest.fixture(scope="session")
def scratch():
    path = Path(tempfile.mkdtemp(prefix="llmd-test-"))
    path.chmod(_SCRATCH_MODE)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def prefix(scratch):
    """An installed copy, which other users can run even where they cannot read the checkout."""
    return install(scratch / "stage")


def _daemon_factory(prefix, scratch):
    daemons = []

    def start(config="", **options):
        home = Path(tempfile.mkdtemp(prefix="home-", dir=scratch))
        home.chmod(_SCRATCH_MODE)
        daemons.append(Daemon(prefix, home, config, **options))
        return daemons[-1].start()

    yield start
    for daemon in daemons:
        daemon.stop()
        shutil.rmtree(daemon.home, ignore_errors=True)


@pytest.fixture
def start_daemon(prefix, scratch):
    """start_daemon(config, arguments=, env=) gives a running Daemon with an empty home, until the test ends."""
    yield from _daemon_factory(prefix, scratch)


@pytest.fixture(scope="module")
def start_module_daemon(prefix, scratch):
    """The same, until the module ends."""
    yield from _daemon_factory(prefix, scratch)


@pytest.fixture(scope="session")
def hub_model(prefix, scratch):
    """hub_model(repository, quantization) gives the GGUF file that `llmctl pull` makes of a real model.

    The files are kept between runs; delete the folder to convert them again."""

    def fetch(repository, quantization="Q8_0"):
        path = DEPS / "models" / f"{repository.split('/')[1]}-{quantization}.gguf"
        if not path.exists():
            daemon = Daemon(prefix, Path(tempfile.mkdtemp(prefix="pull-", dir=scratch))).start()
            daemon.llmctl("pull", repository, "--quantize", quantization)
            path.parent.mkdir(exist_ok=True)
            partial = shutil.copy(daemon.call("ShowModel", model=repository)["files"][0], f"{path}.{os.getpid()}")
            os.rename(partial, path)
            daemon.stop()
            shutil.rmtree(daemon.home)
        return path

    return fetch


@pytest.fixture(scope="session")
def smollm(hub_model):
    return hub_model(SMOLLM)


@pytest.fixture(scope="session")
def tiny_gguf(scratch):
    """A very fast chat model with random weights: Qwen2 with a ChatML template and a context of 4096. See tiny.py."""
    return tiny.build("qwen2").write_gguf(scratch / "tiny.gguf")


@pytest.fixture
def weights(tiny_gguf):
    """The bytes of that model, for a MockHub."""
    return tiny_gguf.read_bytes()


@pytest.fixture
def store(start_daemon, hub, tmp_path):
    """A Store whose daemon pulls from the module's own `hub`."""
    return Store(start_daemon(env=isolated_environment(tmp_path, hub.url)))


@pytest.fixture
def start_tiny(start_daemon, tiny_gguf):
    """start_tiny(settings) gives a running Daemon that has the tiny model as "m"; the settings continue [models]."""

    def start(settings="", model=tiny_gguf, **options):
        daemon = start_daemon("[models]\nthreads = 1\n" + settings, **options)
        daemon.add_model(model)
        return daemon

    return start


@pytest.fixture
def scripted(prefix, scratch):
    """scripted(Method=replies, ...) gives a ScriptedDaemon; without arguments, one that the test serves by hand."""
    daemons = []

    def start(**methods):
        daemons.append(ScriptedDaemon(prefix, Path(tempfile.mkdtemp(dir=scratch)), methods or None))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop()


@pytest.fixture
def redis(scratch):
    """A running RedisServer."""
    with RedisServer(Path(tempfile.mkdtemp(dir=scratch))) as server:
        yield server


@pytest.fixture
def provider():
    """A ScriptedProvider; provider.add_to(daemon) makes its models up/ANYTHING. See scripted_provider.py."""
    with ScriptedProvider() as server:
        yield server


@pytest.fixture(scope="module")
def served(start_module_daemon, tiny_gguf, scratch):
    """Tiny models and a scripted one, behind HTTP."""
    with ScriptedProvider() as server:
        yield Served(start_module_daemon, server, tiny_gguf, Path(tempfile.mkdtemp(dir=scratch)))


@pytest.fixture(scope="module")
def mocked(start_module_daemon):
    """A Daemon and its Mock, which is local: so nothing is redacted, and local-only text may reach it."""
    with Mock() as server:
        daemon = start_module_daemon("[models]\nthreads = 1\n[providers]\nbreaker_failures = 0\n")
        server.add_to(daemon, local=True)
        yield daemon, server


@pytest.fixture
def mock(mocked):
    """The model up/m. See agents.py."""
    server = mocked[1]
    server.reset()
    yield server
    assert server.faults == []


@pytest.fixture
def patient_mcp(agent):
    """On a busy machine, a server that is merely slow must not be taken for a silent one."""
    agent.configure("[mcp]\nprobe_timeout = 60\nstart_timeout = 120")


@pytest.fixture
def at_noon(agent):
    """Puts the agent into a time zone where no day or week ends during the test."""
    agent.env["TZ"] = noon_zone()


@pytest.fixture
def agent(mocked, mock, scratch):
    """An Agent with empty folders."""
    folder = Path(tempfile.mkdtemp(prefix="agent-", dir=scratch))
    person = Agent(mocked[0], folder)
    yield person
    person.close()
    shutil.rmtree(folder, ignore_errors=True)
