"""The format of workflows, its check, and what each kind of step does."""

import json
import os
import random
import re
import subprocess

import pytest
from agents import MODEL, Mock
from flows import Flows, prompt_of, statuses, wait_id
from harness import ROOT, is_sanitized
from scripted_provider import Hold, failure, usage


@pytest.fixture
def flows(agent):
    return Flows(agent)


def test_steps_do_not_crowd_the_list_of_sessions(agent, flows):
    flows.run("steps: {look: {tool: glob, with: {pattern: x}}}")
    assert agent.json("session", "list") == []
    assert [found["origin"] for found in agent.json("session", "list", "--all")] == ["flow"]


def test_check_reports_every_mistake_with_its_line(flows):
    flows.write("inputs: {n: integer}\nsteps: {again: {flow: w.yaml}}", "other.yaml")
    found = flows.mistakes("""
        inputs:
          topic: {type: strin}
          size: {type: integer, default: big, maximun: 3}
        steps:
          a:
            ask: |
              Fine: ${{ inputs.topic }}
              Not: ${{ inputs.topik }} ${{ b }}
            retrys: 2
          b:
            after: []
            value: ${{ a + (1 }}
            schema: {}
          c: {tool: raed}
          d: {tool: read, with: {paht: x}}
          e: {flow: other.yaml, with: {n: x}}
          f: {if: d.txt, value: "${{ item }} ${{ lenn(1) }}"}
          my-step: {promt: Hi}
          g:
            steps:
              x: {after: y, value: 1}
              y: {value: 2}
    """)
    expected = [
        (3, "type"),
        (4, "did you mean 'maximum'"),
        (4, "default does not fit"),
        (9, "did you mean 'topic'"),
        (9, "'b' may not have run yet"),
        (10, "did you mean 'retries'"),
        (13, "expected ')'"),
        (14, "'schema' does not go with 'value'"),
        (15, "did you mean 'read'"),
        (16, "did you mean 'path'"),
        (16, "needs 'path'"),
        (17, "'n' is wrong"),
        (18, "did you mean 'text'"),
        (18, "'item' is known only inside"),
        (18, "did you mean 'len'"),
        (19, "cannot be a name"),
        (19, "needs one of the keys"),
        (19, "no key 'promt'"),
        (22, "x after y after x"),
        (3, "w uses other uses w"),
    ]
    assert [want for want in expected if not any(want[0] == line and want[1] in text for line, text in found)] == []
    assert len(found) == len(expected)
    assert "w.yaml:10: there is no key 'retrys'" in flows.refusal("run", "w.yaml")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "1: a workflow is a mapping"),
        ("steps: {a: {value: 1}}", "1: a workflow needs the line 'version: 1'"),
        ("version: 2\nnew: 1", "1: it has version 2"),
        ("version: 1\nsteps:\n- ask: Hi", "2: 'steps' must be a mapping"),
        ("version: 1\nsteps:\n\ta: 1", "3: this is not valid YAML"),
        ("version: 1\nsteps: {a: {value: '${{ " + "(" * 5000 + " }}'}}", "2: the expression is past the limit"),
        ("version: 1\nsteps: {a: {value: 1, if: '${{ 1 }} > 2'}}", "2: this must be one expression"),
    ],
)
def test_a_faulty_file(agent, flows, content, message):
    (agent.workspace / "w.yaml").write_text(content)
    assert f"w.yaml:{message}" in flows.refusal("run", "w.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(agent, flows, encoding):
    text = "version: 1\r\n\r\nsteps:\r\n  a:\r\n    value: |\r\n      größe ${{ 1 }}\r\n      茶\r\n"
    (agent.workspace / "W.YML").write_bytes(text.encode(encoding))
    assert flows.call("run", "W.YML")["output"] == "größe 1\n茶\n"


def test_expressions(flows):
    cases = {
        "1 + 2 * -3 - 8 / 4 % 3": -7,
        "0.1 + 0.2 == 0.3 and 7 / 2": 3.5,
        "not 1 > 2 and 'b' in 'abc' and 3 not in [1, 2.0] and 2 == 2.0": True,
        "{a: {b: [5, 6]}}.a['b'][-1]": 6,
        "{a: 1}.b.c ?? [][0] ?? null ?? 0 ?? 9": 0,
        "'' or 'x' if false else 'y' + \"}}\\n\"": "y}}\n",
        "[x * x for x in range(4) if x % 2]": [1, 9],
        "{a: 1, 'b c': 2} + {a: 3}": {"a": 3, "b c": 2},
        "[len('茶x'), slice('茶xy', -3, 2), slice([1, 2, 3], 1, 9), keys({k: 1})]": [2, "茶x", [2, 3], ["k"]],
        "join(unique(flatten([[1, 'a'], null, 1, [[2]]])), '-')": "1-a-[2]",
        "[split('a,,b', ','), lines(' a\\n\\nb\\n'), replace('aXa', 'a', 'aa')]": [["a", "", "b"], ["a", "b"], "aaXaa"],
        "upper(trim(' ö ')) + lower('Ä') + text(json('[1, null]'))": "Öä[1,null]",
        "[sum([1, 2]), min([3, -1.5]), max([3, 4])]": [3, -1.5, 4],
        "'${{'": "${{",
    }
    faults = {
        "1 / 0": "divide by zero",
        "'a' + 1": "a text and a number",
        "{name: 1}.nmae": "did you mean 'name'",
        "1 / 0 ?? 2": "divide by zero",
        "join('a', 'b')": "must be a list",
        "[[0 in all for i in all] for all in [range(50000)]]": "too much",
        "[[big == big for i in range(9999)] for big in [[text(range(99999))]]]": "too much",
        "[['x' < big for i in range(9999)] for big in [text(range(99999))]]": "too much",
        "[[sum(all) for i in all] for all in [range(50000)]]": "too much",
    }
    steps = {
        f"s{i}": {"value": "${{ " + text + " }}", "fallback": "${{ error }}"} for i, text in enumerate(cases | faults)
    }
    values = [step["value"] for step in flows.run(f"steps: {json.dumps(steps, ensure_ascii=False)}")["steps"]]
    assert dict(zip(cases, values, strict=False)) == cases
    for message, value in zip(faults.values(), values[len(cases) :], strict=True):
        assert message in value


def test_inputs(agent, flows):
    text = """
        inputs:
          name: string
          n: {type: integer, default: 2, maximum: 5}
          tags: {type: array, default: []}
        steps: {all: {value: "${{ inputs }}"}}
    """
    assert flows.run(text, "name=007", "tags=[a, b]")["output"] == {"name": "007", "n": 2, "tags": ["a", "b"]}
    piped = flows.run(text, "--input", '{"n": 3}', "--file", "name=-", input="${{ 1 }}")
    assert piped["output"] == {"name": "${{ 1 }}", "n": 3, "tags": []} and piped["untrusted"]
    assert "needs the input 'name'" in flows.refusal("run", "w.yaml")
    assert "did you mean 'name'" in flows.refusal("run", "w.yaml", "nmae=x")
    assert "the input 'n'" in flows.refusal("run", "w.yaml", "name=x", "n=6")
    assert "[rights nope]" in flows.refusal("run", "w.yaml", "name=x", "--rights", "nope")
    assert len(agent.json("flow", "list")) == 2


def test_conditions_and_joins(flows):
    run = flows.run("""
        steps:
          n: {value: 3}
          big: {if: n > 5, value: big}
          polish: {after: big, value: "${{ upper(big) }}"}
          small: {after: n, if: n <= 5, value: small}
          join: {after: [polish, small], value: "${{ polish ?? small }}"}
          extra: {if: false, value: 1}
          last: {value: "${{ [join, extra] }}"}
    """)
    assert run["output"] == ["small", None]
    assert {name for name, status in statuses(run).items() if status == "skipped"} == {"big", "polish", "extra"}


def test_loops_lists_and_workflows_nest(flows):
    flows.write("inputs: {x: integer}\nsteps: {y: {value: '${{ inputs.x * 2 }}'}}", "double.yaml")
    run = flows.run("""
        steps:
          grown:
            repeat: 10
            state: [1, 2]
            until: sum(state) > 20
            steps:
              doubled: {each: state, as: n, flow: double.yaml, with: {x: "${{ n }}"}}
          bounded: {repeat: 3, state: 0, until: false, value: "${{ state + round }}"}
          none: {each: [], value: 1}
        outputs: ["${{ grown }}", "${{ bounded }}", "${{ none }}"]
    """)
    assert run["output"] == [[8, 16], 6, []] and "grown[3]/doubled[1]/y" in statuses(run)


def test_a_list_is_worked_on_in_parallel_within_its_bound(agent, flows, mock):
    holds = [Hold() for _ in range(5)]
    mock.respond = lambda request: [holds[int(prompt_of(request))], f"<{prompt_of(request)}>"]
    name = flows.write("steps: {all: {each: range(5), parallel: 2, ask: '${{ item }}'}}")
    process = agent.start("flow", "run", name, "-m", MODEL)
    assert holds[0].reached.wait(60) and holds[1].reached.wait(60)
    (run,) = agent.json("flow", "list")
    assert statuses(flows.show(run)) == {"all": "running", "all[0]": "running", "all[1]": "running"}
    for hold in holds[1:]:
        hold.release()
    assert holds[4].reached.wait(60)
    holds[0].release()
    assert process.wait() == 0 and flows.show(run)["output"] == [f"<{i}>" for i in range(5)]


def test_a_model_step_with_a_schema_and_retries(flows, mock):
    mock.script(failure(500))
    mock.say('{"n": "x"}')
    mock.say('{"n": 4}')
    run = flows.run("""
        steps:
          count: {ask: How many?, retries: 1, backoff: 0.01, schema: {properties: {n: {type: integer}}}}
          more: {value: "${{ count.n + 1 }}"}
    """)
    assert run["output"] == 5 and run["steps"][0]["retries"] == 1
    assert '"integer"' in mock.system


def test_timeouts(flows, mock):
    mock.respond = lambda request: [Hold()]
    run = flows.run("""
        steps:
          one: {ask: Hi, timeout: 0.05, fallback: "${{ error }}"}
          group:
            timeout: 0.05
            steps: {inner: {ask: Hi, retries: 5, fallback: 1}, never: {value: 1}}
    """)
    assert run["steps"][0]["value"] == "it timed out" and run["error"] == "in the step group: it timed out"
    assert "group/never" not in statuses(run)


@pytest.mark.parametrize(
    "step",
    [
        "{retries: 1, backoff: 0.01, timeout: 0.05, shell: sleep 600}",
        "{retries: 1, backoff: 0.01, steps: {b: {timeout: 0.05, shell: sleep 600}}}",
        "{retries: 1, backoff: 0.01, shell: sleep 600, with: {timeout: 1}}",
    ],
)
def test_a_step_that_timed_out_is_not_repeated_unasked(agent, flows, step):
    run = flows.run(f"steps: {{a: {step}}}", "--yes")
    (wait,) = run["waits"]
    assert statuses(run)[wait["step"]] == "unknown"
    agent.run("flow", "retry", run["id"], wait["step"])
    assert "timed out" in flows.resume(run)["error"]


def test_a_timeout_with_a_safe_step_or_a_fork(flows):
    run = flows.run("steps: {a: {safe: true, retries: 1, backoff: 0.01, timeout: 0.05, shell: sleep 600}}", "--yes")
    assert run["status"] == "failed" and run["steps"][0]["retries"] == 1
    run = flows.run("steps: {a: {timeout: 0.05, shell: sleep 600}, b: {after: [], value: 1}}", "--yes")
    assert statuses(flows.call("fork", run["id"], "b"))["a"] == "unknown"
    assert statuses(flows.call("fork", run["id"], "a"))["a"] == "failed"


def test_a_retried_group_repeats_only_what_failed(flows):
    text = """
        steps:
          group:
            retries: 2
            backoff: 0.01
            steps:
              once: {shell: echo once >> log}
              flaky: {shell: "echo try >> log; test $(wc -l < log) = 4"}
    """
    assert flows.run(text, "--yes")["status"] == "succeeded" and flows.log == ["once", "try", "try", "try"]
    text = "steps: {group: {retries: 1, backoff: 0.01, steps: {never: {if: 1 / 0, value: 1}}}}"
    assert "if: cannot divide" in flows.run(text)["error"]


def test_undo_runs_in_reverse_and_a_fork_does_it_all_again(agent, flows):
    text = """
        steps:
          keep: {shell: echo keep >> log}
          a: {shell: "echo a | tee -a log", undo: {shell: "echo undo-${{ trim(result.text) }} >> log"}}
          b: {each: [1, 2], parallel: 1, value: 1, undo: {shell: "echo undo-b${{ item }} >> log; test ${{ item }} = 1"}}
          c: {shell: test -e ok, undo: {shell: echo undo-c >> log}}
    """
    run = flows.run(text, "--yes")
    assert flows.log == ["keep", "a", "undo-b2", "undo-b1", "undo-a"]
    assert re.fullmatch(r"in the step c: .*status 1; and b\[1\]!undo failed: .*", run["error"])
    assert flows.resume(run)["status"] == "failed"
    (agent.workspace / "ok").touch()
    assert flows.call("fork", run["id"], "c")["status"] == "succeeded" and flows.log[5:] == ["a"]


def test_fork(agent, flows, mock):
    mock.respond = lambda request: [f"{prompt_of(request)}{len(mock.requests)}"]
    text = """
        steps:
          side: {ask: s}
          loop: {repeat: 3, state: x, ask: "${{ state }}"}
          end: {value: "${{ side }} ${{ loop }}"}
    """
    run = flows.run(text)
    assert run["output"] == "s1 x234"
    assert flows.call("fork", run["id"], "loop[2]")["output"] == "s1 x256"
    assert flows.call("fork", run["id"], "loop[2]", "--value", '"y"')["output"] == "s1 y7"
    changed = flows.write(text.replace("}} ${{", "}}+${{"), "new.yaml")
    assert flows.call("fork", run["id"], "end", "--workflow", changed)["output"] == "s1+x234"
    assert flows.show(run)["output"] == "s1 x234" and "mean 'loop'" in flows.refusal("fork", run["id"], "lopo")
    agent.run("flow", "remove", run["id"][:8])
    assert len(agent.json("flow", "list")) == 3


def test_values_never_become_shell_syntax(agent, flows):
    pieces = [*"'\"\\`$;&|<>(){}*?!#~ \n茶", "$(touch owned)", "`touch owned`", "${{ 1 }}", "$HOME", "\\\n"]
    generator = random.Random(10)
    values = ["", *pieces] + ["".join(generator.choices(pieces, k=6)) for _ in range(8)]
    text = r"""
        inputs: {values: array}
        steps:
          all:
            each: inputs.values
            shell: |
              x=${{ item }} # it's kept
              printf '%s\1' ${{ item }} "a\"${{ item }}" 'b"${{ item }}' \
                \'${{ item }}${{ item }} "${x}" 2>&1
    """
    run = flows.run(text, "--yes", "--input", json.dumps({"values": values}))
    assert [result["text"].split("\1")[:-1] for result in run["output"]] == [
        [value, f'a"{value}', f'b"{value}', f"'{value}{value}", value] for value in values
    ]
    assert not (agent.workspace / "owned").exists()
    assert "is null" in flows.run("steps: {a: {shell: 'ls build/${{ null }}'}}", "--yes")["error"]


def test_a_command_in_which_a_value_could_be_code_is_refused(flows):
    commands = [
        *["V", "true; V x", "if V; then :; fi", "echo `echo V`", 'echo "$(echo V)"', "cat <<E\nV\nE", "echo $'V'"],
        *["echo ${x:-V}", "echo $V", "echo \\V", "echo # V", "x=V; echo $((x))", "a[V]=1", "x=V; [[ $x -gt 1 ]]"],
        *["eval echo V", "sudo /bin/sh -c 'echo V'", "echo V | bash", "ssh host V", "printf V", "echo 'V"],
        "cat <\\\n<E\nV\nE",
        *["echo >&V", "test -v V", "[ V V ]", "read V", "unset V", "local V", "readonly -a x=V", "printf -v V x"],
        *["a=(x [V]=1)", "x=V; a[x]=1", "x=V; echo ${s:x}", "x=V; echo ${!x}", "x=V; echo ${x@P}", "RANDOM=V"],
        *["env a=b V", "timeout 5 V", "find -exec V", "a+=b V", "function f { V; }", ". <(echo V)", "'eval' V"],
        *["docker exec c sh -ec V", '"$SHELL" -c V', f"printf '{'x' * 99}V'"],
    ]
    steps = [{"shell": command.replace("V", "${{ 1 }}")} for command in commands]
    steps += [{"tool": "shell", "with": "${{ {command: 'ls'} }}"}, {"tool": "shell", "with": {"command": "${{ 1 }}"}}]
    found = flows.mistakes("steps:\n" + "".join(f"  s{i}: {json.dumps(step)}\n" for i, step in enumerate(steps)))
    assert {line for line, _ in found} == set(range(3, 3 + len(steps)))


def test_everyday_commands_are_not_refused(flows):
    commands = [
        *["[ V = V ] && test -f V", "export A=V B=V; make", "printf '%s' V V", "timeout V make", "env A=V make V"],
        *["sudo chmod 644 V", "find . -name V -exec rm {} +", ". ./env; echo V >V 2>&1", "bash run.sh V", "tr '{' V"],
        *["a=(1 2); echo V", 'x=V; echo "${x:-no} ${x%.c} ${x:0:2} ${a[@]} $(ls "$x")"', "grep bash -r V"],
    ]
    steps = {f"s{i}": {"shell": command.replace("V", "${{ 1 }}")} for i, command in enumerate(commands)}
    assert flows.mistakes(f"steps: {json.dumps(steps)}") == []


def test_no_command_that_passes_the_check_runs_a_value(agent, flows):
    programs = [*["echo"] * 12, "printf", "test", "[", "read", "export", "command", "x=V", "case V in"]
    pieces = [*"VVVVVVVV     '\"\\`$#(){}[];|&<>=~\n", "'V'", '"V"', " -v ", "$(", "${x", "\\\n", ">&", "<<", " ]"]
    values = ["a[$(>owned)]", "$(>owned)", "';>owned;'\";>owned;\"\n>owned\n`>owned`\\"]
    generator = random.Random(10)
    lines = []
    for i in range(300):
        before, after = ("".join(generator.choices(pieces, k=generator.randint(0, most))) for most in (5, 3))
        command = f"{generator.choice(programs)} {before}V{after}".replace("V", "${{ item }}")
        lines.append(f"  s{i}: {json.dumps({'after': [], 'each': 'inputs.values', 'shell': command})}\n")
    head = "inputs: {values: array}\nsteps:\n"
    # A few at a time, since the check stops at 200 findings.
    parts = [lines[i : i + 30] for i in range(0, len(lines), 30)]
    refused = {part[line - 4] for part in parts for line, _ in flows.mistakes(head + "".join(part))}
    passed = [line for line in lines if line not in refused]

    # Without --yes, each step shows the command that it would run.
    run = flows.run(head + "".join(passed), "--input", json.dumps({"values": values}))
    commands = [step["call"]["arguments"]["command"] for step in run["steps"] if "call" in step]
    assert len(commands) == len(passed) * len(values) > 50
    for command in commands:
        subprocess.run(["bash", "-c", command], cwd=agent.workspace, input=b"", capture_output=True)
        assert not (agent.workspace / "owned").exists(), command


def test_an_approval_gives_its_note_and_value(flows):
    text = """
        steps:
          pick: {approve: "How many of ${{ 2 + 1 }}?", schema: {type: integer}}
          extra: {approve: More?, optional: true}
          last: {approve: Sure?}
    """
    run = flows.run(text, "--yes")
    assert [wait["question"] for wait in flows.approvals()] == ["How many of 3?"]
    assert "does not fit" in flows.refusal("approve", wait_id(run, "pick"), "two")
    flows.answer("approve", run, "pick", "2")
    flows.answer("deny", flows.resume(run), "extra", "enough")
    flows.answer("deny", flows.resume(run), "last", "no way")
    run = flows.resume(run)
    pick, extra = (step["value"] for step in run["steps"][:2])
    assert (pick["approved"], pick["value"], extra["approved"], extra["note"]) == (True, 2, False, "enough")
    assert run["error"].endswith("denied it: no way")


def test_it_asks_at_a_terminal(agent, flows):
    name = flows.write("steps: {a: {approve: Go}, b: {value: '${{ a.note }}'}}")
    keyboard, terminal = os.openpty()
    os.write(keyboard, b" Yes  by all means\n")
    process = agent.start("flow", "run", name, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE)
    assert process.communicate()[0] == "by all means\n"
    os.close(keyboard)
    os.close(terminal)


def test_a_changed_preview_is_asked_about_again(agent, flows):
    agent.configure("[permit ask]\ntier = ask\ntool = edit")
    path = agent.workspace / "a.txt"
    path.write_text("one\nold\n")
    run = flows.run("steps: {a: {tool: edit, with: {path: a.txt, old: old, new: new}}}")
    flows.answer("approve", run, "a")
    path.write_text("two\nold\n")
    run = flows.resume(run)
    assert "two" in run["waits"][0]["question"] and "old" in path.read_text()
    flows.answer("approve", run, "a")
    assert flows.resume(run)["status"] == "succeeded" and path.read_text() == "two\nnew\n"


def test_an_approval_holds_only_for_what_was_shown(agent, flows):
    run = flows.run("steps: {a: {shell: echo a >> log}, b: {shell: echo a >> log}}")
    flows.answer("approve", run, "a")
    run = flows.resume(run)
    assert flows.log == ["a"] and statuses(run) == {"a": "done", "b": "waiting"}
    agent.configure("[permit never]\ntier = forbidden\ntool = shell")
    flows.answer("approve", run, "b")
    assert flows.resume(run)["status"] == "failed" and flows.log == ["a"]


def test_a_failure_withdraws_the_questions_beside_it(flows):
    run = flows.run("steps: {a: {approve: A}, b: {after: [], approve: B}}")
    flows.answer("deny", run, "b")
    assert flows.resume(run)["status"] == "failed"
    assert "nothing waits" in flows.refusal("approve", wait_id(run, "a"))


@pytest.mark.parametrize("flags", [[], ["--yes"]])
def test_an_agent_step_needs_yes_for_the_middle_tier(flows, mock, flags):
    mock.call("shell", command="echo hi >> log")
    mock.say("Done.")
    run = flows.run("steps: {work: {agent: Say hi, tools: [shell]}}", *flags)
    assert run["output"] == "Done." and list(mock.tools) == ["shell"]
    assert (flows.log, "refused" in run["steps"][0]) == ((["hi"], False) if flags else ([], True))


def test_marks_follow_values(agent, flows, mock):
    text = """
        steps:
          outside: {shell: echo hi}
          derived: {each: [1], value: "${{ outside.text }}"}
          told: {ask: "${{ derived }}"}
          apart: {ask: Hi}
    """
    mock.respond = lambda request: ["Fine."]
    marked = {step["step"] for step in flows.run(text, "--yes")["steps"] if step.get("untrusted")}
    assert marked == {"outside", "derived", "derived[0]", "told"}
    with Mock() as far:
        far.add_to(agent.daemon, "far")
        run = flows.run("steps: {a: {ask: Hi}, b: {ask: '${{ a }}', model: far/m}}", "--local-only")
        assert statuses(run) == {"a": "done", "b": "failed"} and run["local_only"] and not far.requests


def test_a_local_only_file_stays_so_as_an_input(agent, flows):
    (agent.workspace / "private").mkdir()
    (agent.workspace / "private/a.md").write_text("Secret")
    agent.run("kb", "add", "private", "--local-only")
    text = "inputs: {text: string}\nsteps: {a: {fail: '${{ inputs.text }}'}}"
    assert flows.run(text, "--file", "text=private/a.md")["local_only"]
    with (agent.workspace / "private/a.md").open() as file:
        assert flows.run(text, "--file", "text=-", stdin=file)["local_only"]
    assert "local_only" not in flows.run(text, "--file", "text=w.yaml")

    task = flows.show(flows.run(text, "--file", "text=private/a.md", "--background"))["task"]
    agent.start("worker")
    assert agent.run("task", "wait", task, check=False).returncode == 1
    log = agent.run("task", "logs", "--json", task).stdout
    assert '"step"' in log and "Secret" not in log


def test_the_budget_outlasts_a_wait(flows, mock):
    mock.respond = lambda request: ["Hi.", usage(60, 10)]
    run = flows.run("budget: {tokens: 100}\nsteps: {a: {ask: Hi}, b: {approve: Go}, c: {repeat: 9, ask: Hi}}")
    flows.answer("approve", run, "b")
    run = flows.resume(run)
    assert "limit of 100 tokens" in run["error"] and run["spent"]["tokens"] == 140 and len(mock.requests) == 2


def test_limits(agent, flows):
    assert "past the limit" in flows.run("steps: {a: {repeat: 99, state: [], value: ['${{ [state] }}']}}")["error"]
    text = "inputs: {x: string}\nsteps: {a: {each: range(9999), value: '${{ inputs.x + inputs.x }}'}}"
    run = flows.run(text, "--file", "x=-", input="x" * 1_000_000)
    assert "past the limit" in run["error"] and len(run["steps"]) < 50
    # ASan's strstr() measures all the rest of the text for each of them.
    many = "${{ x }}" * (1000 if is_sanitized() else 100_000)
    assert flows.mistakes("steps: {a: {value: '" + many + "'}}") == [(2, "there is no step 'x'")]
    agent.configure("[flows]\nmax_steps = 50")
    assert len(flows.run("steps: {a: {each: range(999), parallel: 999, value: 1}}")["steps"]) < 9
    assert "limit of 50 steps" in flows.run("steps: {a: {repeat: 99, value: 1, fallback: 2}}")["error"]


def test_a_long_run_stores_a_large_value_once(agent, flows):
    steps = "".join(f"  s{i}: {{value: '${{{{ s{i - 1} if s0 else 0 }}}}'}}\n" for i in range(1, 3000))
    text = (
        f"inputs: {{big: string}}\nsteps:\n  s0: {{value: '${{{{ inputs.big }}}}'}}\n{steps}  wait: {{approve: Go}}\n"
    )
    run = flows.run(text + "outputs: ${{ len(s2999) }}", "--file", "big=-", input="x" * 1_000_000)
    flows.answer("approve", run, "wait")
    assert flows.resume(run)["output"] == 1_000_000
    assert sum(path.stat().st_size for path in agent.home.glob("flows.db*")) < 10_000_000
    assert (agent.home / "flows.db").stat().st_mode & 0o777 == 0o600


def test_workflows_are_found_by_name(agent, flows):
    for folder, value in (agent.home / "flows", "own"), (agent.workspace / ".llm-agent/flows", "project"):
        folder.mkdir(parents=True)
        for name in "mine", value:
            flows.write(f"steps: {{a: {{value: {value}}}}}", folder / f"{name}.yaml")
    assert flows.call("run", "mine")["output"] == "own"
    assert "llm-agent trust" in flows.refusal("run", "project") and "mean 'debate'" in flows.refusal("run", "debat")
    agent.run("trust", "--yes")
    assert flows.call("run", "mine")["output"] == "project"
    assert {"mine", "project", "research"} <= {found["name"] for found in agent.json("flow", "catalog")}


def test_show(agent, flows):
    run = flows.run("""
        steps:
          end: {each: [1, 2], value: 1, description: '"] --> <b>`x` direction LR'}
          group: {if: end, steps: {inner: {approve: Go}}}
    """)
    text = agent.run("flow", "show", run["id"]).stdout
    assert re.search(r"\nend +2 done ", text) and re.search(r"\n  inner +waiting ", text)
    assert f"flow approve {wait_id(run, 'group/inner')}" in text
    diagram = agent.run("flow", "show", run["id"], "--mermaid").stdout
    assert "#34;#93; #45;#45;#62; #60;b#62;#96;x#96; direction#32;LR" in diagram
    assert {"s0 -.-> s1", "class s2 waiting", "end"} <= {line.strip() for line in diagram.split("\n")}
    assert agent.json("flow", "show", "w.yaml")["steps"][1]["after"] == ["end"]


def test_a_plan_is_corrected_and_never_runs_unapproved(agent, flows, mock):
    mock.say("version: 1\nsteps: {a: {shel: echo hi >> log}}")
    mock.say("Here:\n```yaml\nversion: 1\nsteps: {a: {shell: echo hi >> log}}\n```\nEnjoy.")
    run = flows.call("plan", "Say hi", "-m", MODEL, "--yes")
    assert "line 2: there is no key 'shel' here; did you mean 'shell'" in prompt_of(mock.requests[1])
    assert "{shell: echo hi >> log}" in run["waits"][0]["question"]
    assert flows.call("fork", run["id"], "plan")["status"] == "waiting" and flows.log == []
    flows.answer("approve", run, "review")
    assert flows.resume(run)["status"] == "succeeded" and flows.log == ["hi"]

    example = re.search(r"version: 1\n.*?\n\n", mock.system, re.S)[0]
    mock.say(example)
    agent.run("flow", "plan", "Anything", "-m", MODEL, "--output", "plan.yaml")
    assert (agent.workspace / "plan.yaml").read_text() == example[:-1]

    mock.reset()
    mock.respond = lambda request: ["I would rather not."]
    assert "in 4 tries" in flows.refusal("plan", "Anything", "-m", MODEL) and len(mock.requests) == 4


def test_the_examples_in_the_manual_pass_the_check(flows):
    examples = re.findall(r"```yaml\nversion: 1\n(.*?)```", (ROOT / "docs/workflows.md").read_text(), re.S)
    assert examples and [flows.mistakes(text) for text in examples] == [[]] * len(examples)
