"""Real uids with names and groups, and a daemon that runs among them as an ordinary user, as the service does."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import Daemon, Identity, require_mount_namespace
from web import LISTEN

USERS, ADMINS, LAB = 61001, 61002, 61003
OWNER, STRANGER, ADA = Identity(61100), Identity(61101), Identity(61102)
MEMBER, ADMIN, RESEARCHER = Identity(61103, (USERS,)), Identity(61104, (ADMINS,)), Identity(61105, (LAB,))
# The user database lists her groups, so she has them over TCP too.
GRACE = Identity(61106, (USERS, LAB))

_UIDS = {"root": 0, "ada": ADA.uid, "grace": GRACE.uid}
_FILES = {
    "group": f"root:x:0:\nllm:x:{USERS}:grace\nllm-admin:x:{ADMINS}:\nlab:x:{LAB}:grace\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}


def start_among_people(prefix, scratch, config="", setpriv="", users=_UIDS, **options):
    """It has a mount namespace with users and groups of its own, beside its home, so the machine's stay as they are."""
    require_mount_namespace()

    folder = Path(tempfile.mkdtemp(dir=scratch))
    folder.chmod(0o755)
    files = _FILES | {"passwd": "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for name, uid in users.items())}
    for name, text in files.items():
        (folder / name).write_text(text)
    script = "".join(f"mount --bind {folder}/{name} /etc/{name} && " for name in files)
    script += f'exec setpriv --reuid {OWNER.uid} --regid {OWNER.uid} --clear-groups {setpriv} "$@"'
    prelude = f"exec unshare --mount sh -c '{script}' sh \"$@\""
    daemon = Daemon(prefix, folder / "home", config, prelude=prelude, **options)
    shutil.chown(daemon.home, OWNER.uid)
    return daemon.start()


@contextmanager
def running_site(prefix, scratch, gguf, **options):
    """Such a daemon, on TCP too, with the models "m" and "small". The second has the label "safe"."""
    config = "[models]\nthreads = 1\n[model small]\nlabels = Safe\n"
    daemon = start_among_people(prefix, scratch, config, arguments=LISTEN, **options)
    try:
        for name in ("m", "small"):
            daemon.add_model(gguf, name)
        yield daemon
    finally:
        daemon.stop()


def set_policy(daemon, text):
    """Puts this in force as conf.d/policy.conf, and returns the warnings."""
    (daemon.home / "conf.d").mkdir(exist_ok=True)
    (daemon.home / "conf.d" / "policy.conf").write_text(text)
    return daemon.call("Reload")["warnings"]


def visible(daemon, identity):
    return [model["name"] for model in daemon.call("ListModels", identity=identity)["models"]]
