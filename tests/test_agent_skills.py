"""SKILL.md and AGENTS.md."""

import json
import re

from toolbox import put


def add_skill(base, name, description="Some use", body="Do it.", more=""):
    return put(base / "skills" / name / "SKILL.md", f"---\nname: {name}\ndescription: {description}\n{more}---\n{body}")


def listed(agent, source):
    return [skill for skill in agent.json("skill", "list") if skill["source"] == source]


def ask(agent, mock):
    mock.say("Done.")
    return " ".join(notice["text"] for notice in agent.ask("Hi").of_type("notice"))


def test_front_matter_as_people_write_it(agent, mock):
    skills = agent.home / "skills"
    put(skills / "tea/SKILL.md", b"\xef\xbb\xbf---\r\nname: tea\r\ndescription: Brew tea\r\n---\r\nBoil.\r\n")
    add_skill(agent.home, "timer", "Timer: use when steeping")
    add_skill(agent.home, "pot", ">-\n  Pick a\n  teapot")
    add_skill(agent.home, "cup", body="A\n\n---\n\nB", more="metadata:\n  name: other\n")
    put(skills / "group/wide/skill.md", "\n---\nDescription: 茶\n---\nPour.".encode("utf-16"))
    put(skills / "pasted/SKILL.md", "---\rname:\xa0pasted\rdescription:\xa0Old\xa0Mac\r---\rPour.")
    bare = put(skills / "bare/SKILL.md", "---\nname: bare\n---\nText.")

    found = listed(agent, "user")
    assert {skill["name"]: skill["description"] for skill in found if skill["loaded"]} == {
        "tea": "Brew tea",
        "timer": "Timer: use when steeping",
        "pot": "Pick a teapot",
        "cup": "Some use",
        "wide": "茶",
        "pasted": "Old Mac",
    }
    assert agent.json("skill", "show", "cup")["body"] == "A\n\n---\n\nB"
    assert f"Not loaded: {bare}: it has no description" in agent.run("skill", "list").stdout
    assert "it has no description" in agent.run("skill", "show", "bare", check=False).stderr
    assert "skill list" in ask(agent, mock)
    assert "- tea: Brew tea\n" in mock.system and "Boil." not in mock.system


def test_precedence_and_trust(agent):
    project = add_skill(agent.workspace / ".agents", "tea", "Project")
    own = add_skill(agent.home, "tea", "Own")
    add_skill(agent.user_home / ".claude", "tea", "Shared")
    (agent.home / "skills/loop").symlink_to(agent.home / "skills")
    assert "not trusted" in listed(agent, "project")[0]["reason"]
    assert [skill.get("reason") for skill in listed(agent, "user")] == [None, f"{own} has the same name"]

    agent.run("trust", "--yes")
    assert agent.json("skill", "show", "tea")["description"] == "Project"
    project.write_text(project.read_text() + " And more.")
    assert agent.json("skill", "show", "tea")["description"] == "Own"


def test_a_skill_is_loaded_on_demand_with_its_files(agent, mock):
    notes = put(add_skill(agent.user_home / ".agents", "tea", body="Boil.").parent / "notes.txt", "80 degrees")
    add_skill(agent.home, "deploy", body="Ship.", more="disable-model-invocation: true\n")
    mock.calls(("skill", {"name": "Tea"}), ("skill", {"name": "deploy"}), ("read", {"path": str(notes)}))
    mock.say("Done.")
    agent.ask("Tea?")
    tea, deploy, read = mock.results
    assert "Boil." in tea and f"{notes.parent}: notes.txt" in tea
    assert "no such skill" in deploy and "deploy" not in mock.system
    assert "80 degrees" in read


def test_many_skills_are_searched(agent, mock):
    for i in range(700):
        add_skill(agent.home, f"skill-{i:03}", f"Handles topic{i} " + "at length " * 20)
    mock.call("skill", name="topic699")
    mock.say("Done.")
    agent.ask("Hi")
    assert len(mock.system) < 9000 and "skill-699" not in mock.system and "To search" in mock.system
    assert "- skill-699: " in mock.results[0]


def test_a_skill_outlives_resuming_and_compaction(agent, mock):
    add_skill(agent.home, "tea", body="Boil at exactly 80.")
    mock.call("skill", name="tea")
    mock.say("Done.")
    session = agent.ask("Tea?").session
    mock.window, mock.respond = 4000, lambda request: ["Fine."]
    for _ in range(12):
        if agent.ask("word " * 500, "--resume", session).of_type("summary"):
            break
    assert mock.results == [] and "Boil at exactly 80." in json.dumps(mock.last["messages"])


def test_the_shipped_skill_drafts_tests(agent, mock):
    assert [skill.get("warning") for skill in listed(agent, "shipped")] == [None, None]
    body = agent.json("skill", "show", "draft-tests")["body"]
    put(agent.workspace / "tea.py", "def cups(ml):\n    return ml // 200\n")
    test = "import unittest, tea\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(tea.cups(400), 2)\n"
    mock.calls(("skill", {"name": "draft-tests"}), ("read", {"path": "tea.py"}))
    mock.call("write", path="test_tea.py", content=test)
    mock.call("glob", **json.loads(re.search(r"\{.*\}", body)[0]))
    mock.call("shell", command="/usr/bin/python3 -m unittest test_tea")
    mock.say("Done.")
    agent.ask("Test tea.py", "--yes")
    assert set(re.findall(r"`(\w+)`", body)) - {"unittest"} <= set(mock.tools)
    assert "test_tea.py" in mock.results[-2] and re.search(r"Ran 1 test.*OK", mock.results[-1], re.S)


def test_instructions_come_from_the_root_down(agent, mock):
    root = agent.workspace
    (root / ".git").mkdir()
    put(root.parent / "AGENTS.md", "rule-outside")
    put(agent.home / "AGENTS.md", "rule-own")
    put(root / "CLAUDE.md", b"\xef\xbb\xbfrule-root\r\n")
    (root / "AGENTS.md").symlink_to("CLAUDE.md")
    put(root / "a/AGENTS.md", "rule-replaced")
    put(root / "a/AGENTS.override.md", "rule-override")
    agent.workspace = put(root / "a/b/agents.md", "rule-near".encode("utf-16")).parent
    ask(agent, mock)
    assert re.findall(r"\nrule-(\w+)\n", mock.system) == ["own", "root", "override", "near"]


def test_a_link_brings_no_secret(agent, mock):
    link = agent.workspace / "AGENTS.md"
    for secret in agent.user_home / "diary.md", agent.workspace / ".env":
        link.unlink(missing_ok=True)
        link.symlink_to(put(secret, "hunter2"))
        assert "is left out" in ask(agent, mock) and "hunter2" not in mock.system


def test_only_long_instructions_are_cut_and_both_are_told(agent, mock):
    put(agent.home / "AGENTS.md", "茶" * 50_000)
    put(agent.workspace / "AGENTS.md", "Use tabs.")
    assert "is too long" in ask(agent, mock)
    assert "more bytes are left out" in mock.system and "Use tabs." in mock.system
    assert 0 < mock.system.count("茶") * 3 <= 32768
