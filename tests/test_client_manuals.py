"""Every command, option and public name has an entry in the installed manuals."""

import re
import subprocess

from harness import ROOT

LLMCTL = (ROOT / "man" / "llmctl.1.scd").read_text()
LIBLLM = (ROOT / "man" / "libllm.3.scd").read_text()
HEADER = (ROOT / "include" / "llm.h").read_text()


def examples(manual):
    return "".join(manual.split("```")[1::2])


def test_commands_and_their_options(prefix):
    def help_text(*words):
        return subprocess.check_output([prefix / "bin" / "llmctl", "help", *words], text=True)

    commands = dict(re.findall(r"^  (\S+) (.*?) {2,}[A-Z][a-z]", help_text(), re.MULTILINE))
    sections = re.findall(r"^## (\S+) ?(.*)\n((?:[^#\n].*\n|\n)*)", LLMCTL, re.MULTILINE)
    assert "run" in commands
    assert commands == {name: synopsis for name, synopsis, _ in sections}

    for name, _, text in sections:
        offered = set(
            re.findall(r"(?<= )(--[a-z-]+|-[a-z](?=,))", " ".join(re.findall(r"(?m)^ +-.*?\S  ", help_text(name))))
        )
        documented = set(re.findall(r"\*(-[a-z-]+)\*", " ".join(re.findall(r"(?m)^\*-.*", text))))
        assert offered == documented, name
        assert f"llmctl {name}" in examples(text)


def test_chat_commands():
    offered = set(re.findall(r'^ +\{"(/[a-z?]+)"', (ROOT / "src" / "llmctl" / "chat.c").read_text(), re.MULTILINE))
    assert "/help" in offered
    assert offered == set(re.findall(r"\*(/[a-z?]+)\*", LLMCTL))


def test_functions_have_their_prototype_an_example_and_a_page(prefix):
    declared = {" ".join(text.split()) for text in re.findall(r"^\w[^(\n]*\bllm_\w+\([^;]*;", HEADER, re.MULTILINE)}
    assert len(declared) > 50
    assert declared == {text.replace("\\", "") for text in re.findall(r"^\*(\w.*llm_.*;)\*", LIBLLM, re.MULTILINE)}

    for name in re.findall(r"(llm_\w+)\(", " ".join(declared)):
        assert f"{name}(" in examples(LIBLLM)
        assert "libllm" in (prefix / "share" / "man" / "man3" / f"{name}.3").read_text()


def test_constants():
    assert set(re.findall(r"\bLLM_\w+", HEADER)) - {"LLM_H"} == set(re.findall(r"\bLLM_\w+", LIBLLM))


def test_the_pages_that_manuals_and_messages_name_are_installed(prefix):
    texts = [path.read_text() for path in [*ROOT.glob("man/*.scd"), *ROOT.glob("src/**/*.c")]]
    pages = {page for text in texts for page in re.findall(r"docs/[a-z-]+\.md", text)}
    assert "docs/workflows.md" in pages
    assert [page for page in pages if not (prefix / "share" / "doc" / "llmd" / page).is_file()] == []
