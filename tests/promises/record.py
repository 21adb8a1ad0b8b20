"""Makes a release's folder from the build. scripts/record-promises runs this."""

import argparse
import importlib
import json
import lzma
import pkgutil
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import BUILD, DEPS, ROOT, install

from promises import HERE, abi, formats, names, reports, scenario
from promises.place import ARCHIVE, occupy


def describe_package() -> dict[str, str]:
    """The public names of the Python package: what its public modules list in __all__."""
    found: dict[str, str] = {}
    for start in [*ROOT.glob("python/*/__init__.py"), *ROOT.glob("python/src/*/__init__.py")]:
        package = start.parent
        sys.path.insert(0, str(package.parent))
        inner = [f"{package.name}.{m.name}" for m in pkgutil.iter_modules([str(package)]) if m.name[0] != "_"]
        for name in [package.name, *inner]:
            found |= names.describe_python(importlib.import_module(name), name)
        sys.path.remove(str(package.parent))
    return found


def _save(folder: Path, name: str, value: Any) -> None:
    (folder / f"{name}.json").write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def record_interfaces(prefix: Path, folder: Path) -> None:
    programs = prefix / "bin"
    headers = {path.name: abi.describe_header(path) for path in sorted((prefix / "include").glob("*.h"))}
    _save(folder, "abi", {"library": abi.describe_library(prefix / "lib" / "libllm.so"), "headers": headers})
    for path in (ROOT / "src" / "protocol").glob("*.varlink"):
        shutil.copy(path, folder)
    found = {
        "commands": names.list_commands(programs),
        "settings": {file: names.list_settings(programs, file) for file in ("llmd.conf", "llm-agent.conf")},
        "routes": names.list_routes(),
        "task_api": names.describe_task_api(),
        "python": describe_package(),
    }
    _save(folder, "names", found)


def record_formats(prefix: Path, folder: Path) -> None:
    with occupy(prefix) as place:
        facts = scenario.play(place)
        if gaps := formats.find_gaps(place.list_files()):
            raise ValueError("; ".join(gaps))
        place.pack(folder)
        place.daemon.start()
        _save(folder, "facts", facts)
        _save(folder, "reports", {line: reports.settle(place.report(line)) for line in scenario.list_reports(facts)})


def find_traces(folder: Path) -> list[str]:
    """The paths of this machine that the files give away."""
    content = b"".join(path.read_bytes() for path in folder.iterdir() if path.name != ARCHIVE)
    content += lzma.decompress((folder / ARCHIVE).read_bytes())
    paths = [f"{path}/" for path in (ROOT, BUILD, DEPS, Path.home())]
    return [path for path in paths if path.encode() in content]


def find_folder() -> Path:
    version = json.loads((BUILD / "meson-info" / "intro-projectinfo.json").read_text())["version"]
    return HERE / re.sub(r"^(\d+\.\d+)\.0$", r"\1", version)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/record-promises", description=__doc__)
    parser.add_argument("--force", action="store_true", help="replace the folder; never after its release")
    force, release = parser.parse_args().force, find_folder()
    if release.exists() and not force:
        sys.exit(f"{release} exists, and a released folder never changes. Raise the version, or else use --force.")

    # The audit log and the usage name the programs, so those too lie at a path that says nothing.
    with tempfile.TemporaryDirectory(prefix="llmd-", dir="/tmp") as scratch:
        prefix, draft = install(Path(scratch, "stage")), Path(scratch, "draft")
        draft.mkdir()
        record_interfaces(prefix, draft)
        record_formats(prefix, draft)
        if traces := find_traces(draft):
            sys.exit(f"The samples name this machine, so nothing was recorded: {', '.join(traces)}")
        shutil.rmtree(release, ignore_errors=True)
        shutil.copytree(draft, release)
    print(f"Recorded {release}.")


if __name__ == "__main__":
    main()
