"""The workflows that come with llm-agent."""

import json

import pytest
from agents import MODEL
from flows import Flows, prompt_of
from scripted_provider import Hold
from web_site import Site

PAGE = "<title>Tea</title><p>Green tea is <b>steamed</b> soon after it is picked, and so it isn’t oxidized.</p>"
NOTE = "Our oolong is rolled by hand in the cellar."


def run(agent, *words):
    return Flows(agent).call("run", *words, "-m", MODEL, "--yes")


def answer_by_words(mock, answers):
    """The first key that is in a request's prompt picks the answer."""

    def respond(request):
        answer = next(answer for words, answer in answers.items() if words in prompt_of(request))
        answer = answer.pop(0) if isinstance(answer, list) else answer
        return [answer if isinstance(answer, str) else json.dumps(answer)]

    mock.respond = respond


def test_pipeline(agent, mock):
    for text in "OUTLINE", "DRAFT", "FINAL":
        mock.say(text)
    assert agent.run("flow", "run", "pipeline", "topic=Tea", "-m", MODEL).stdout == "FINAL\n"
    assert "OUTLINE" in prompt_of(mock.requests[1]) and "DRAFT" in prompt_of(mock.requests[2])


def test_review_asks_from_all_angles_at_once(agent, mock):
    holds = [Hold() for _ in range(3)]
    for hold in holds:
        mock.script(hold, json.dumps({"findings": [{"problem": "Off by one", "severity": "high"}]}))
    mock.say("Mend it.")
    process = agent.start("flow", "run", "review", "text=i <= n", "-m", MODEL)
    assert all(hold.reached.wait(60) for hold in holds)
    for hold in holds:
        hold.release()
    assert process.wait() == 0 and "- high, security: Off by one" in prompt_of(mock.requests[-1])

    answer_by_words(mock, {"": {"findings": []}})
    assert run(agent, "review", "text=i < n")["output"] == {"text": "No reviewer found a problem.", "findings": []}


def test_manager(agent, mock):
    plans = [{"tasks": ["Buy tea", "Boil water"]}, {"tasks": []}]
    answer_by_words(mock, {"You lead": plans, "From these": "Served.", "Buy tea": "Bought.", "Boil": "Boiled."})
    output = run(agent, "manager", "goal=Tea", "rounds=5")["output"]
    assert output == {
        "text": "Served.",
        "reports": ["Task: Buy tea\nReport: Bought.", "Task: Boil water\nReport: Boiled."],
    }
    assert sum("tools" in request.body for request in mock.requests) == 2


def test_debate(agent, mock):
    verdict = {"reasons": "Better.", "winner": "against"}
    answer_by_words(mock, {"You judge": verdict, "argue for": ["F1", "F2"], "argue against": ["A1", "A2"]})
    output = run(agent, "debate", "motion=Tea")["output"]
    assert output["speeches"] == ["For: F1", "Against: A1", "For: F2", "Against: A2"]
    assert output["text"] == "Winner: against\n\nBetter." and "Against: A1" in prompt_of(mock.requests[2])


@pytest.fixture
def web(agent):
    with Site("127.0.0.1") as site:
        hits = [{"url": url, "title": "T"} for url in (site.add("/tea", PAGE), site.url + "/gone")]
        site.add("/search", json.dumps({"results": hits}), "application/json")
        agent.configure(f"[web]\nallow_private = 127.0.0.1\nsearxng = {site.url}")
        yield site


@pytest.fixture
def knowledge(agent):
    (agent.workspace / "notes").mkdir()
    (agent.workspace / "notes/oolong.md").write_text(NOTE)
    agent.run("kb", "add", "notes")


def research(agent, mock, draft, revision=None):
    answer_by_words(
        mock,
        {
            "up to four": {"queries": ["oolong"]},
            "You take notes": {"summary": "On tea.", "passages": []},
            "still missing": {"queries": ["oolong", "rolled oolong"]},
            "none of its sources": revision,
            "Write a report": draft,
        },
    )
    return run(agent, "research", "question=How is tea made?")


def test_research_checks_quotations_against_both_sources(agent, mock, web, knowledge):
    good = 'It is "steamed soon after it is picked" [1], and “Rolled by hand.” [1]'
    draft = f'{good} It is "fried in butter" [1] and "never drunk" [2].'
    output = research(agent, mock, draft, f'{good} It is "never drunk" [2].')["output"]
    assert output["text"].startswith(
        'It is "steamed soon after it is picked" [1], and “Rolled by hand.” [2] '
        'It is "never drunk" [quotation not found in the sources] [2].\n\n'
        f"Sources:\n[1] {web.url}/tea\n[2] {agent.workspace}/notes/oolong.md:1"
    )
    assert output["flagged"] == ["never drunk"] and "- fried in butter\n" in prompt_of(mock.requests[-1])
    assert web.paths.count("/tea") == 1 and sum(path.startswith("/search") for path in web.paths) == 2


@pytest.mark.parametrize(("source", "words"), [("web", "so it isn't oxidized"), ("knowledge", "in the cellar")])
def test_research_needs_only_one_source(agent, mock, request, source, words):
    request.getfixturevalue(source)
    output = research(agent, mock, f'"{words}" [1]')["output"]
    assert (output["quotations"], output["flagged"], len(output["sources"])) == (1, [], 1)


def test_research_without_any_source_says_so(agent, mock):
    assert "No source says anything" in research(agent, mock, "Made up.")["error"]


def test_what_counts_as_a_faithful_quotation(agent):
    flag = " [quotation not found in the sources]"
    sources = [
        "It is unsafe — see [the\nmanual](http://x/y) for *more* details.",
        "绿茶不经发酵。",
        "녹차 " * 9000 + "cafe\u0301",
    ]
    reports = {
        '"it is unsafe - see the manual for more"': '"it is unsafe - see the manual for more" [1]',
        'A 12" pot, a "term", and "safe" [1]': f'A 12" pot, a "term", and "safe"{flag} [1]',
        '"녹차 café" [3]': '"녹차 café" [3]',
        "「不经发酵。」[9]": "「不经发酵。」[2]",
        "> It is unsafe — see\n> the manual [1]\nSo.": "> It is unsafe — see\n> the manual [1]\nSo.",
        "> Nobody has ever written this.\n\nSo.": f"> Nobody has ever written this.{flag}\n\nSo.",
        '"This one is never closed at all\n\nSo.': f'"This one is never closed at all{flag}\n\nSo.',
    }
    text = "inputs: {reports: array, sources: array}\nsteps:\n  a:\n    each: inputs.reports\n"
    text += "    value: ${{ check_quotes(item, inputs.sources).text }}"
    inputs = json.dumps({"reports": list(reports), "sources": sources}, ensure_ascii=False)
    assert Flows(agent).run(text, "--input", inputs)["output"] == list(reports.values())
