"""The console's pages, in a real browser."""

import json

import pytest
from auditing import export, files, records
from chromium import PROGRAM, Browser
from harness import is_sanitized, needs_root, refusal, user, wait_for
from mock_hub import MockHub
from people import MEMBER, running_site, set_policy
from pulling import isolated_environment
from scripted_provider import CUT, Hold, failure, reasoning, usage
from web import Web

pytestmark = [
    needs_root,
    pytest.mark.skipif(not PROGRAM, reason="needs Chromium"),
    pytest.mark.skipif(is_sanitized(), reason="test_console.py covers the C code"),
]

PAGES = ["Chat", "Live", "Usage", "Models", "Access", "Audit"]
HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>\u202egnp.exe"
AS_SHOWN = HOSTILE.replace("\u202e", "‹U+202E›")


def card(title):
    return f'section[aria-label="{title}"]'


@pytest.fixture(scope="module")
def hub():
    with MockHub() as hub:
        yield hub


@pytest.fixture(scope="module")
def site(prefix, scratch, tiny_gguf, hub):
    with running_site(prefix, scratch, tiny_gguf, env=isolated_environment(scratch, hub.url)) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def sign_in(browser, daemon, identity=None):
    url = daemon.call("OpenConsole", identity=identity, browser_uid=0)["url"]
    browser.open(url)
    browser.see("Sign out")
    return url


@pytest.fixture
def page(chromium, site, provider):
    """Signed in as root. Afterwards: it has not complained, made markup of a text, or asked anybody but llmd."""
    provider.add_to(site, replace=True)
    chromium.requests.clear()
    chromium.complaints.clear()
    console = sign_in(chromium, site).partition("#")[0]
    yield chromium
    assert chromium.texts("body script, .page img, [onerror], a[href^=javascript]") == []
    assert "\u202e" not in chromium.text("body") and chromium.complaints == []
    # A control for dates has an icon of the browser's own.
    own = (console, "data:image/svg+xml")
    assert [url for url in chromium.requests if not url.startswith(own)] == []


def say(page, text, model="up/m"):
    page.see(model, "select")
    page.fill("select", model)
    page.fill("[name=message]", text)
    page.press("Enter")


def test_signing_in_and_out(page, site):
    url = sign_in(page, site)
    assert "link" not in page.evaluate("location.href")
    assert page.evaluate("[document.cookie, localStorage.length, sessionStorage.length]") == ["", 0, 1]
    page.open(url.partition("#")[0] + "?#models")
    page.see("Pull from the Hub")

    page.click("Audit")
    page.see("OpenConsole")
    page.click("Sign out")
    assert "has ended" not in page.see("You are signed out")
    assert page.evaluate("sessionStorage.length") == 0
    page.open(url)
    page.see("This link has been used")

    sign_in(page, site)
    page.click("Live")
    site.call("CloseConsole")
    assert "Requests" not in page.see("This session has ended")


def test_chat(page, provider):
    provider.script(reasoning("Let me see."), "First half, ", hold := Hold(), "second half.", usage(12, 34))
    page.click("Settings")
    page.fill("[name=system]", "Be brief.")
    say(page, "One?")
    assert "Let me see." not in page.see("First half", ".answer")
    page.click("Models")
    page.see("Available")
    hold.release()
    page.click("Chat")
    assert "tokens/s" in page.see("12 in, 34 out", ".answer")
    page.click("Reasoning")
    page.see("Let me see.")

    provider.script("Never ", "ending ", Hold())
    say(page, "Two?")
    page.see("Never")
    assert [message["content"] for message in provider.last["messages"]] == [
        *("Be brief.", "One?", "First half, second half.", "Two?")
    ]
    page.click("Stop")
    page.see("Stopped")
    assert provider.requests[-1].hung_up.wait(60)

    for steps in ([failure(400, "Not like that.")], ["Broken ", "off ", CUT]):
        provider.script(*steps)
        page.click("Try again")
        assert page.wait("document.querySelector('.answer .notice')?.innerText") and len(page.texts(".turn")) == 2
    assert "Broken" in page.text(".turn:last-child")

    page.click("New chat")
    page.fill("[name=max_tokens]", "3")
    # A sample could end sooner.
    page.fill("[name=temperature]", "0")
    say(page, "Three?", "m")
    assert "One?" not in page.see(" 3 out")


def test_an_answer_is_markdown_and_never_markup(page, provider):
    provider.script(
        f"# Title\n\n**bold** *it* `<b>` snake_case_name {HOSTILE}\n\n3. one\n   - inner\n4. two\n\n> quoted\n\n",
        f"| a | b |\n|---|--:|\n| 1 | 2 |\n\n[x](javascript:alert(3)) [y]({provider.url}/y) ![z]({provider.url}/z)\n\n",
        "http://bank.example@other.example/\n\n",
        f"```c\n*p = {HOSTILE};",
    )
    say(page, HOSTILE)
    page.see("Try again")
    expected = {
        "h3": ["Title"],
        "strong, em, p code": ["bold", "it", "<b>"],
        "ol[start='3'] > li > ul": ["inner"],
        "blockquote": ["quoted"],
        "th, td.number": ["a", "b", "2"],
        "a[rel='noopener noreferrer']": ["y", "Image: z", "http://bank.example@other.example/"],
        "pre": [f"*p = {AS_SHOWN};"],
    }
    assert {selector: page.texts(f".prose :is({selector})") for selector in expected} == expected
    assert f"snake_case_name {AS_SHOWN}" in page.text(".prose") and "[x](javascript:alert(3))" in page.text(".prose")
    assert page.texts(".question") == [AS_SHOWN] and page.texts(".prose a + span")[-1] == " (other.example)"

    # Whatever is left open or nested without end, no letter is lost.
    odd = [start * 2000 + "w" for start in ("> ", "- ", "*", "_", "[", "**w ", "[w](", "`", "|", "\n1. ")]
    rendered = page.evaluate(f"""Promise.all(['markdown', 'dom'].map((name) => import(`/console/${{name}}.js`))).then(
        ([m, d]) => {json.dumps(odd)}.map((text) => d.h('div', {{}}, m.renderMarkdown(text)).textContent))""")
    assert [text.count("w") for text in rendered] == [text.count("w") for text in odd]


def test_live(page, site, provider):
    site.call("LoadModel", model="m")
    provider.script("Some ", "words ", Hold())
    running = site.submit(model="up/m", messages=[user("Hi")])
    page.click("Live")
    assert "root" in page.see("writing", card("Requests"))
    page.see("CPU", card("Loaded models"))
    page.click("Cancel")
    assert refusal(list, running).name == "Cancelled"
    page.see("No request is running")
    page.see("cancelled", f"{card('Just finished')} tbody tr:first-child")


def test_usage_and_latency(page, site, provider):
    set_policy(site, "[quota daily]\nrequests_per_day = 1000\n")
    model = "up/<i>usage"
    for number in range(7):
        site.ask("Hi", model="m", max_tokens=1, project=f"small {number}")
    for _ in range(3):
        provider.script("Hi", usage(1000, 200))
        site.ask("Hi", model=model, project=HOSTILE)
    ends = wait_for(lambda: found if len(found := records(site, "end", model=model)) == 3 else None)
    page.click("Usage")
    assert "requests per day" in page.see("of 1,000", card("Quotas"))
    page.fill("[aria-label='Group by']", "project")
    page.see(AS_SHOWN, f"{card('By day')} tbody")
    assert page.texts(f"{card('By day')} tbody tr:first-child td")[2:6] == ["3", "3,000", "0", "600"]

    page.act(f"{card('By day')} svg", None, "e.focus()")
    page.press("End")
    assert AS_SHOWN in page.text(".tip") and page.texts(f"{card('By day')} rect")
    assert page.texts(f"{card('By day')} .key")[-1].endswith(" others")
    page.click("Show as a table")
    page.see(AS_SHOWN, "details th")

    page.see(model, f"{card('Latency')} select")
    page.fill(f"{card('Latency')} select", model)
    shown = page.see("3 answers", card("Latency"))
    for title, member in [("To the first token", "first_output_usec"), ("To the end", "usec")]:
        median = sorted(end[member] for end in ends)[1]
        text = page.evaluate(f"import('/console/format.js').then((format) => format.duration({median}))")
        assert f"{title}: {text} at the median" in shown


def test_usage_is_shown_while_redis_is_away(chromium, start_daemon, tmp_path):
    daemon = start_daemon(f"[cluster]\nredis = unix:{tmp_path}/absent\n[quota q]\nper = everyone\nconcurrency = 1\n")
    sign_in(chromium, daemon)
    chromium.click("Usage")
    chromium.see("Nothing was used", card("By day"))
    assert "Loading" not in chromium.see("Redis is away", card("Quotas"))


def test_models(page, site, hub, tiny_gguf, provider):
    def pull(source):
        page.fill("[name=source]", source)
        page.click("Pull")

    set_policy(site, "[hub]\nstall_timeout = 10m\n")
    weights = tiny_gguf.read_bytes()
    for name in ("kept", "dropped"):
        hub.add(f"test/{name}", {f"{name}.gguf": weights})
        hub.spoil(f"{name}.gguf", stall_at=len(weights) // 2)
    provider.add_to(site, replace=True, models=["<b>bold"])
    page.click("Models")
    page.see("up/<b>bold")
    pull("test/missing")
    page.see("test/missing", ".pull .notice")
    page.wait("document.querySelector('[name=source]').value === 'test/missing'")
    page.click("Dismiss")
    pull("test/kept")
    pull("test/dropped")
    page.see("downloading dropped.gguf")
    page.click("Cancel test/dropped")
    wait_for(lambda: records(site, "admin_end")[-1]["outcome"] == "cancelled")

    page.click("Usage")
    page.see("Pulling 1 model")
    page.click("Models")
    page.see("downloading kept.gguf")
    assert page.evaluate("document.querySelector('.pull progress').position") <= 0.5
    hub.release()
    page.click("Load test/kept")
    page.click("Unload test/kept")
    page.click("Make default test/kept")
    wait_for(lambda: site.call("ListModels")["default"] == "test/kept" and not site.engine("test/kept"))
    page.click("Remove test/kept")
    page.click("Remove", "dialog button")
    page.miss("test/kept", "table")
    assert not [model for model in site.call("ListModels")["models"] if model["name"].startswith("test/")]


def test_grants_and_keys(page, site):
    grant = {"kind": "user", "name": "ada", "model": "<u>*"}
    page.click("Access")
    page.fill(f"{card('Grants')} [name=name]", "ada")
    page.fill("[name=model]", grant["model"])
    page.press("Enter")
    page.click("Revoke <u>* from user ada")
    page.press("Escape")
    page.miss("Keep")
    assert grant in site.call("ListGrants")["grants"]
    page.click("Revoke <u>* from user ada")
    page.click("Revoke", "dialog button")
    page.miss("<u>*")
    assert grant not in site.call("ListGrants")["grants"]

    page.fill(f"{card('Keys')} [name=name]", HOSTILE)
    page.click("Create key")
    page.see("name", ".toast.bad")
    page.fill(f"{card('Keys')} [name=name]", "laptop")
    page.fill("[name=models]", "small")
    page.click("Create key")
    client = Web(site, key=page.see("llmd-", "dialog code"))
    assert [model["id"] for model in client.call("/v1/models").json()["data"]] == ["small"]
    page.click("Done")
    page.wait("!document.body.textContent.includes('llmd-')")
    page.click("Revoke the key laptop")
    page.click("Revoke", "dialog button")
    page.see("There are no keys")
    assert client.call("/v1/models").status == 401


def test_a_user_is_offered_only_what_is_theirs(page, site):
    site.ask("Hi", model="m", max_tokens=1)
    site.ask("Hi", model="m", max_tokens=1, identity=MEMBER)
    sign_in(page, site, MEMBER)
    for name, loaded, forbidden in [
        ("Models", "small", ["Pull", "Remove", "Unload", "up/m"]),
        ("Access", "no grants", ["Keys", "root"]),
        ("Audit", "start", ["Verify", "root"]),
        ("Live", str(MEMBER.uid), ["root"]),
    ]:
        page.click(name)
        page.see(loaded, f".{name.lower()} .card")
        assert [word for word in forbidden if word in page.text("main")] == [] and page.texts(".notice.bad") == []


def test_every_page_fits_a_narrow_window_and_names_its_controls(page):
    page.resize(360, 700)
    # Chat is open already, so its heading would not show that it has been opened, and has taken the focus.
    for name in reversed(PAGES):
        page.act("nav a", name, "e.focus()")
        page.press("Enter")
        page.see(name, "h1")
        page.miss("Loading…")
        boxes = "[...document.querySelectorAll('html, main, .scroller:has(.rows)')]"
        assert page.evaluate(f"{boxes}.every((e) => e.scrollWidth <= e.clientWidth)"), name
        nodes = page.send("Accessibility.getFullAXTree")["nodes"]
        roles = ("button", "link", "textbox", "combobox", "checkbox", "image", "progressbar")
        assert [node for node in nodes if node["role"]["value"] in roles and not node["name"]["value"]] == []
    page.resize(1280, 800)

    colours = set()
    for scheme in ("dark", "light"):
        page.prefer(scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_audit(page, site, tmp_path):
    page.click("Audit")
    page.fill("[name=model]", "<img*")
    page.fill("[name=kinds]", "refusal,omitted")
    page.see("No record matches")
    refusal(site.ask, "Hi", model=HOSTILE, project=HOSTILE)
    page.see("1 record")
    page.click(None, "tbody button")
    assert page.see("asked_model", "dialog").count(AS_SHOWN) >= 2
    page.click("Close")

    page.choose_file("[name=checkpoint]", site.log)
    page.click("Verify")
    page.see("is not what 'llmctl audit checkpoint' prints")
    page.choose_file("[name=checkpoint]", export(site, "checkpoint", tmp_path / "checkpoint.json"))
    page.click("Verify")
    assert "your checkpoint" in page.see("The log is intact")

    with files(site.home)[0].open("r+b") as log:
        log.seek(log.read().index(b"onerror"))
        log.write(b"O")
    page.click("Verify")
    page.see("The log has a fault")


def test_it_says_so_when_llmd_has_gone(page, site):
    page.click("Live")
    page.see("Memory")
    site.stop()
    page.see("llmd does not answer", ".offline:not([hidden])")
