"""Files as editors, word processors and spreadsheets save them give the right value, or a message with the cause."""

import json

import pytest
from tasks import Api

FORBIDDING = "[permit no]\ntier = forbidden\n"


def tier(agent, **options):
    return agent.run("tier", "shell", '{"command": "rm x"}', "--json", **options)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_configuration_and_secrets_in_utf16(agent, encoding):
    def save(name, text):
        (agent.home / name).write_bytes(("\ufeff" + text).replace("\n", "\r\n").encode(encoding))

    (agent.home / "conf.d").mkdir()
    (agent.home / "tasks").mkdir()
    save("conf.d/no.conf", "[permit thé]\ntier = forbidden\ncommand = rm *\n")
    assert "forbidden by the user's rule [permit thé]" in json.loads(tier(agent).stdout)["reason"]

    save("token", "only-for-the-tests-0123456789\n")
    (agent.home / "tasks" / "api.token").write_text("only-for-the-tests-0123456789")
    assert Api(agent, "token_file = token").call()[0] == 200


@pytest.mark.parametrize(
    "line, cause",
    [
        ("command = “rm *”", "write “rm *” in straight double quotes, or in none"),
        ("command = „rm *“ # German", "straight double quotes"),
        ("command = ‘rm *’", "straight double quotes"),
        ("command = 'rm *'", "straight double quotes"),
        ("[permit “other”]", "straight double quotes"),
        ("command = rm * ; too risky", "a comment starts with '#'"),
        ("tool = shell; write", "plain commas between, and no quotes or brackets, not shell;"),
        ("tool = shell，write", "plain commas"),
        ('tool = ["shell"]', "plain commas"),
        ('tool = write, "shell"', "plain commas"),
    ],
)
def test_what_would_forbid_nothing_is_refused(agent, line, cause):
    agent.configure(FORBIDDING + line)
    result = tier(agent, check=False)
    assert result.returncode == 1 and "llm-agent.conf:3: " in result.stderr and cause in result.stderr


def test_quotes_and_brackets_that_are_meant(agent):
    agent.configure(FORBIDDING + 'command = "rm *"\ncommand = find * -exec * \\;\n[rights r]\ndomains = [::1]')
    agent.configure("[chat c:kim]\ninstructions = \"“Quoted.”\"\n[hook h]\ntool = write\nafter = 'a b' 'c' ; true")
    agent.configure("[channel c]\nplatform = webhook")
    assert json.loads(tier(agent).stdout)["tier"] == "forbidden"


def test_an_import_from_a_spreadsheet(agent):
    def load(**line):
        return agent.json("memory", "import", "-", input=json.dumps(line))["added"]

    assert load(ID=17.0, Conversation="day", Speaker="Ana", TIME=1683554160.0, text="Hello", Text="Other") == 1
    item = agent.json("memory", "show", "day/17")
    assert (item["speaker"], item["time"], item["text"]) == ("Ana", 1683554160, "Hello")
    assert item["details"]["extra"] == {"Text": "Other"}
    assert load(id=17, conversation="day", speaker="Ana", time=1683554160, text="Hello") == 0
    assert load(id=17.5, conversation="day", text="Between") == 1


def test_a_checkpoint_that_is_no_json(mocked, tmp_path):
    daemon, path = mocked[0], tmp_path / "checkpoint"
    path.write_text(daemon.llmctl("audit", "checkpoint").stdout.replace('"', "“"))
    assert "invalid JSON at line 1" in daemon.llmctl("audit", "verify", "--checkpoint", path, check=False).stderr
