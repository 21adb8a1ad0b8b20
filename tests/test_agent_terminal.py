"""The chat, in tmux."""

import shlex
import signal

import pytest
from agents import MODEL, shell_calls
from harness import freeze, is_alive, wait_for
from scripted_provider import Hold, finish, tool_call
from tmux import Tmux

# A new day would be told with the next message.
pytestmark = pytest.mark.usefixtures("at_noon")


class Chat(Tmux):
    def __init__(self, agent, *arguments, around="{}", width=70):
        """`around` is a shell command, in which {} stands for the chat."""
        command = shlex.join([str(agent.program), "-m", MODEL, *arguments])
        super().__init__(around.format(command), agent.user_home, agent.env, agent.workspace, width)

    def ready(self, ending="\n>"):
        """libedit prints its prompt before it takes the keys, and what comes between is echoed or lost."""
        return wait_for(lambda: (screen := self.screen()).endswith(ending) and self.is_raw() and screen)

    def say(self, text, expected, count=1):
        self.ready()
        self.enter(text)
        self.until(expected, count)
        return self.ready()


@pytest.fixture
def chat(agent):
    started = []

    def start(*arguments, **options):
        started.append(Chat(agent, *arguments, **options))
        return started[-1]

    yield start
    screens = [tmux.screen() for tmux in started]
    for tmux in started:
        tmux.run("kill-server")
    assert not any("Sanitizer" in screen for screen in screens)


def last_user_message(mock):
    return next(message["content"] for message in reversed(mock.last["messages"]) if message["role"] == "user")


def test_markdown_is_rendered_as_it_streams(chat, mock):
    hold = Hold()
    long_code = "".join(f"line {i}\n\n" for i in range(30))
    mock.script(
        "# Tea\n\nUse **fresh** water " + "and time " * 10 + "\n\n- one\n- two `x`\n  1. deep\n\n```sh\n" + long_code,
        hold,
        "```\n\n| a | b |\n|---|---|\n| 茶茶 | [see](http://x.test) |\n\n4.",
    )
    tmux = chat()
    tmux.ready()
    tmux.enter("Tea?")
    assert "• two x" in tmux.until("line 29")
    hold.release()
    tmux.until("tokens")
    screen = tmux.ready()
    assert "> Tea?\nTea\n\nUse fresh water and time" in screen and "• one\n• two x\n  1. deep\n" in screen
    assert "a     b\n茶茶  see (http://x.test)\n\n4." in screen
    assert screen.count("line 29") == screen.count("line 0") == 1 and "```" not in screen and "Working" not in screen
    assert "\x1b[1mfresh" in tmux.screen("-e")


def test_no_text_can_act_on_the_terminal(agent, chat, mock):
    attack = "\x1b]2;owned\x07\x1b[2J\x9b2J"
    (agent.workspace / "a.txt").write_text(attack)
    mock.script(f"a{attack}b &#27;[2J", tool_call("read", {"path": "a.txt"}), finish("tool_calls"))
    mock.call("shell", command=f"rm x\recho {attack}\u202e")
    mock.say(f"```\n{attack}\n```\nThe end.")
    tmux = chat()
    tmux.ready()
    tmux.enter("Go")
    assert "rm x␍echo" in tmux.until("Allow?")
    tmux.enter("n")
    tmux.until("The end.")
    screen = tmux.ready()
    assert "> Go" in screen and screen.count("␛]2;owned") == 4
    assert "owned" not in tmux.run("display-message", "-p", "#{pane_title}")


def test_approvals(agent, chat, mock):
    (agent.workspace / "a.txt").write_text("old\n")
    mock.call("edit", path="a.txt", old="old", new="bad")
    mock.call("edit", path="a.txt", old="old", new="new")
    mock.call("edit", path="a.txt", old="new", new="newer")
    mock.say("Done.")
    tmux = chat()
    tmux.ready()
    tmux.enter("Edit")
    assert "    -old\n    +bad" in tmux.until("Allow?")
    tmux.enter("write new instead")
    tmux.until("+new")
    tmux.until("Allow?")
    tmux.enter("a")
    tmux.until("Done.")
    assert "refused this: write new instead" in mock.results[0] and (agent.workspace / "a.txt").read_text() == "newer\n"


def test_always_covers_one_secret_file(agent, chat, mock):
    for name in ".env", "b.key":
        (agent.workspace / name).write_text(f"in {name}")
    for name in ".env", "./.env", "b.key":
        mock.call("read", path=name)
    mock.say("Done.")
    tmux = chat()
    tmux.ready()
    tmux.enter("Read")
    tmux.until("Allow?")
    tmux.enter("a")
    wait_for(lambda: "Allow?" in tmux.screen().partition("b.key")[2])
    tmux.enter("n")
    tmux.until("Done.")
    assert mock.results[:2] == ["in .env"] * 2 and "refused" in mock.results[2]


def test_steering_stopping_and_taking_over(agent, chat, mock):
    first, second = Hold(), Hold()
    mock.script(first, tool_call("shell", {"command": "touch ran"}))
    mock.script("Half a thou", second)
    mock.say("Fine.")
    tmux = chat()
    tmux.ready()
    tmux.enter("Go")
    tmux.until("Working")
    # What is typed before a question is no answer to it.
    tmux.enter("y")
    tmux.until("goes in after this step")
    first.release()
    tmux.until("Allow?")
    tmux.enter("")
    tmux.until("Half a thou")
    assert last_user_message(mock) == "y" and not (agent.workspace / "ran").exists()

    tmux.keys("-l", "!echo mi")
    tmux.until("!echo mi")
    tmux.keys("C-c")
    tmux.until("Stopped.")
    wait_for(mock.requests[-1].hung_up.is_set)
    tmux.ready("\n> !echo mi")
    tmux.enter("ne | tr a-z A-Z")
    tmux.until("MINE")
    tmux.say("Go on", "Fine.")
    assert "MINE" in last_user_message(mock) and mock.last["messages"][-2]["content"] == "Half a thou"

    tmux.keys("C-d")
    screen = tmux.until("echoctl")
    assert "exit 0" in screen and "llm-agent --resume" in screen and " icanon" in screen


def test_paste_history_and_commands(agent, chat, mock):
    mock.respond = lambda _: f"Answer {len(mock.requests)}."
    tmux = chat()
    tmux.ready()
    tmux.paste("first line\n第二行\n")
    tmux.until("第二行")
    tmux.keys("Enter")
    tmux.until("Answer 1.")
    assert last_user_message(mock) == "first line\n第二行"
    tmux.say("/etc/hosts is what?", "Answer 2.")
    tmux.say("/nonsense", "no command /nonsense")
    tmux.say("/help", "/compact")
    tmux.say("/model up/other", "The model is up/other")
    tmux.say("/new", "new session")
    tmux.say("hello", "Answer 3.")
    assert mock.last["model"] == "other" and len(mock.last["messages"]) == 2
    tmux.enter("/quit")
    tmux.until("exit 0")

    again = chat("--continue")
    assert "> hello\nAnswer 3." in again.ready()
    again.keys("Up", "Enter")
    again.until("Answer 4.")
    assert [message["content"] for message in mock.last["messages"][1:]] == ["hello", "Answer 3.", "hello"]


def test_a_project_is_trusted_only_when_the_person_says_so(agent, chat, mock):
    skill = agent.workspace / ".agents" / "skills" / "tea"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: tea\ndescription: Brews oolong\n---\nBoil.\n")
    mock.say("Yes.")
    tmux = chat()
    assert "SKILL.md" in tmux.ready("Trust them? y or n:")
    tmux.enter("y")
    tmux.say("Tea?", "Yes.")
    assert "oolong" in mock.system


def start_held(chat, mock, *steps, **options):
    """A chat whose model has begun to answer, and goes on with `steps` once it is released."""
    hold = Hold()
    mock.script("Thinking ", hold, *steps)
    tmux = chat(**options)
    tmux.ready()
    tmux.enter("Go")
    tmux.until("Thinking")
    return tmux, hold


def test_a_paste_during_a_turn_is_one_message(agent, chat, mock):
    tmux, hold = start_held(chat, mock, "done.")
    mock.respond = lambda _: f"Answer {len(mock.requests)}."
    tmux.enter("/tokens")
    tmux.enter("Meanwhile")
    tmux.paste("See:\n\n!touch ran\n\tend")
    tmux.until(" end")
    hold.release()
    tmux.until("The prompt has")
    tmux.until("Answer 2.")
    assert last_user_message(mock) == "Meanwhile"
    tmux.ready("end")
    tmux.keys("Enter")
    tmux.until("Answer 3.")
    assert last_user_message(mock) == "See:\n\n!touch ran\n\tend" and not (agent.workspace / "ran").exists()


def test_the_end_of_a_line_is_no_answer_to_a_question(agent, chat, mock):
    tmux, hold = start_held(chat, mock, shell_calls("touch ran"), width=50)
    mock.say("Fine.")
    tmux.keys("-l", "hurr")
    tmux.until("> hurr")
    hold.release()
    tmux.until("A question waits")
    tmux.enter("y")
    tmux.until("Allow? y, n, a:")
    tmux.enter("n")
    tmux.until("Fine.")
    assert last_user_message(mock) == "hurry" and not (agent.workspace / "ran").exists()


def test_results_of_parallel_calls_say_whose_they_are(chat, mock):
    mock.script(
        shell_calls("touch a; until [ -e b ]; do sleep .01; done", "touch b; until [ -e a ]; do sleep .01; done")
    )
    mock.say("Done.")
    assert "↳ shell touch" in chat("--yes").say("Go", "Done.")


def test_a_background_job_does_not_hold_the_chat(agent, chat, mock):
    tmux = chat()
    tmux.say("!(while [ -d \"$PWD\" ]; do sleep .1; done) & printf 'le%s' ft", "left")


def test_a_second_ctrl_c_ends_it_and_leaves_the_terminal_as_it_was(agent, chat, mock):
    tmux = chat()
    tmux.ready()
    # No turn can end while llmd says nothing about the model.
    freeze(agent.daemon.process.pid)
    try:
        tmux.enter("/model up/other")
        tmux.until("Working")
        tmux.keys("C-c", "C-c")
        screen = tmux.until("echoctl")
    finally:
        agent.daemon.process.send_signal(signal.SIGCONT)
    assert "exit 130" in screen and "isig icanon" in screen and "-isig" not in screen


def test_ctrl_z(chat, mock):
    tmux, hold = start_held(chat, mock, "done.", around="set -m; {}; stty -a; read x; fg")
    tmux.keys("C-z")
    assert " icanon" in tmux.until("echoctl")
    tmux.keys("Enter")
    wait_for(tmux.is_raw)
    hold.release()
    assert "echoctl" in tmux.until("Thinking done.")


def test_a_closed_terminal_ends_it(agent, chat, mock):
    tmux, _ = start_held(chat, mock, around="echo $$ >pid; exec {}")
    tmux.run("respawn-pane", "-k", "cat")
    wait_for(lambda: not is_alive(int((agent.workspace / "pid").read_text())))
    mock.say("Ok.")
    agent.ask("Go on", "-c")
    assert mock.last["messages"][1]["content"] == "Go"


def test_a_dumb_terminal(agent, chat, mock):
    mock.call("shell", command="touch ran")
    mock.say("**Done.**")
    tmux = chat(around="TERM=dumb {}")
    tmux.until("\n>")
    tmux.enter("Go")
    tmux.until("Allow?")
    tmux.enter("y")
    tmux.until("tokens")
    assert (agent.workspace / "ran").exists() and "\x1b" not in tmux.screen("-e")
