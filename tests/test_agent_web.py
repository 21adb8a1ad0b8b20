"""fetch and web_search, against servers on loopback. src/agent/tools/web/test-address.c tests the private ranges."""

import gzip
import json
import re
import shutil
from urllib.parse import parse_qs, urlsplit

import pytest
from flows import Flows
from harness import is_sanitized
from loopback import Certificate
from toolbox import use
from web_site import Site

PNG = b"\x89PNG\r\n\x1a\n\0\0"


@pytest.fixture
def site(agent):
    agent.configure("[web]\nallow_private = 127.0.0.1")
    with Site("127.0.0.1") as server:
        yield server


@pytest.fixture
def other():
    with Site("127.0.0.2") as server:
        yield server


def call(agent, mock, tool, *calls, **options):
    """The result record of each call."""
    return use(agent, mock, *((tool, arguments) for arguments in calls), at_once=True, **options)


def fetch(agent, mock, *urls, **options):
    return call(agent, mock, "fetch", *({"url": url} for url in urls), **options)


def convert(agent, mock, site, pages):
    urls = [site.add(f"/{i}", *page) for i, page in enumerate(pages)]
    return [re.sub("^Title: .*\n\n", "", result["text"]) for result in fetch(agent, mock, *urls)]


ARTICLE = """<!doctype html><title>Tea &amp; more</title><style>.gone, #lost {display: none}</style>
<header><a href="/">Home</a></header><nav>Menu</nav><script>alert(1)</script>
<main><h1>Green <em>tea</em><a class="headerlink" href="#t">¶</a></h1><!-- a comment -->
<p>Steep <b>two </b>minutes, as <a href="../why (not).html">they say</a>.<br>Or 10<sup>2</sup> s.
<span hidden>A</span><span style="DISPLAY: none">B</span><i class="gone">C</i><i id="lost">D</i>&#xe0041;
<ul><li>One<ol><li>Inner<li><code>a`b</code></ol><li><a href="javascript:go()">Two</a></ul>
<blockquote><p>Warm.<p>Calm.</blockquote>
<pre><code class="language-python">if a &lt; b:
    print("```")</code></pre>
<table><tr><th>Kind<th>°C<tr><td rowspan=2>a|b<td>70<tr><td><p>80<p>90</table>
<img src="data:," data-src="/cup.png" alt="A [cup]"><div class="share"><a href="/s">Share</a></div>
</main><footer>Imprint</footer>"""

MARKDOWN = """# Green *tea*

Steep **two** minutes, as [they say](URL/why%20%28not%29.html).\x20\x20
Or 10^2 s.

- One
  1. Inner
  2. `` a`b ``
- Two

> Warm.
>
> Calm.

````python
if a < b:
    print("```")
````

| Kind | °C |
| --- | --- |
| a\\|b | 70 |
| | 80 90 |

![A \\[cup\\]](URL/cup.png)
"""


def test_a_page_becomes_markdown(agent, mock, site):
    url = site.add("/docs/tea", ARTICLE)
    (result,) = fetch(agent, mock, url)
    assert result["text"] == "Title: Tea & more\n\n" + MARKDOWN.replace("URL", site.url)
    assert result["untrusted"]


def test_text_stays_text_and_layout_goes(agent, mock, site):
    cases = {
        "<p># a<p>1. b<p>- c<p>2<i></i>) d": "\\# a\n\n1\\. b\n\n\\- c\n\n2\\) d",
        "*a* _b_ snake_case &lt;p> 1 &lt; 2 &amp;lt; AT&amp;T": "\\*a\\* \\_b\\_ snake_case \\<p> 1 < 2 \\&lt; AT&T",
        "<base href='http://a.example/b/'>Hi!<a href=c>x</a>": "Hi\\![x](http://a.example/b/c)",
        "<a href='http://a.example/'><h2>Card</h2></a>": "## [Card](http://a.example/)",
        "<table><tr><td><h1>Old</h1>Text<tr><td>More</table>": "# Old\n\nText\n\nMore",
        "<div id=app></div><noscript>Plain</noscript>": "Plain",
        "<aside>All of the text</aside><aside>Ad</aside>": "All of the text",
    }
    assert convert(agent, mock, site, [[page] for page in cases]) == [text + "\n" for text in cases.values()]


def test_character_sets(agent, mock, site):
    cases = [
        ("镕茶𠀀", '<meta charset="GB2312">镕茶𠀀'.encode("gb18030"), "text/html"),
        ("①お茶", "<meta charset=utf-8>①お茶".encode("cp932"), 'Text/HTML; Charset="Shift_JIS"'),
        ("чай", "<meta http-equiv=content-type content='text/html;charset=koi8-r'>чай".encode("koi8-r"), "text/html"),
        ("“thé”", "“thé”".encode("cp1252"), "text/html; charset=iso-8859-1"),
        ("thé", "thé".encode("latin-1"), "text/html"),
        ("thé", "thé".encode("utf-8-sig"), "text/html; charset=latin1"),
        ("thé", "<p>thé".encode("utf-16"), "text/html"),
        ("thé", "<!-- <meta charset=gbk> -->thé", "text/html; charset=nonsense"),
        ("茶", "茶\n".encode("gbk"), "text/plain; charset=gbk"),
    ]
    assert convert(agent, mock, site, [case[1:] for case in cases]) == [case[0] + "\n" for case in cases]


def test_other_types_and_limits(agent, mock, site):
    agent.configure("[web]\nmax_size = 64K\nmax_redirects = 3")
    cases = {
        site.add("/json", '{"a": "<b>"}', "application/problem+json"): '{"a": "<b>"}',
        site.add("/pdf", "%PDF-1.7", "application/octet-stream"): "it is application/pdf, not text",
        site.add("/bomb", gzip.compress(b"a" * 10**6), Content_Encoding="gzip"): "limit of 65536 bytes",
        site.add("/heads", "", **{f"x{i}": "y" * 4000 for i in range(40)}): "128 KB of headers",
        site.add("/deep", "<span>" * 2100): "nested more than 2000 deep",
        site.redirect("/loop", "/loop"): "more than 3 times",
        site.redirect("/file", "file:///nothing"): "no web address",
        site.url + "/missing": "status 404",
        site.url.replace("//", "//kim@"): "user name",
    }
    for result, expected in zip(fetch(agent, mock, *cases), cases.values(), strict=True):
        assert expected in result["text"]
    assert site.paths.count("/loop") == 4


def test_a_silent_server_times_out(agent, mock, site):
    agent.configure("[web]\ntimeout = 1")
    assert "timed out" in fetch(agent, mock, site.add("/", None))[0]["text"]


def test_a_long_page_is_read_in_pieces(agent, mock, site):
    text = "".join(f"größe {i}\n" for i in range(4000)) + "€" * 9000
    url, pieces, offset = site.add("/", text, "text/plain"), [], 0
    while offset is not None:
        (result,) = call(agent, mock, "fetch", {"url": url, "offset": offset})
        more = re.search(r"\n\[\d+ more bytes.* offset (\d+)\.\]$", result["text"])
        pieces.append(result["text"][: more.start()] if more else result["text"])
        offset = more and int(more[1])
    assert len(pieces) > 1 and "".join(pieces) == text


def test_it_needs_approval(agent, mock, site):
    assert fetch(agent, mock, site.add("/", "Hi"), flags=())[0]["failed"]
    assert site.n_connections == 0


def test_an_unlisted_server_gets_no_connection(agent, mock, site, other):
    assert "loopback address" in fetch(agent, mock, other.add("/", "Hi"))[0]["text"]
    agent.configure("[web]\nallow_private =")
    assert "loopback address" in fetch(agent, mock, f"http://localhost:{site.server_port}")[0]["text"]
    assert other.n_connections == site.n_connections == 0


def test_a_question_names_the_tool_once(agent, mock, site):
    url = site.add("/", "Here")
    mock.call("fetch", url=url)
    mock.say("No.")
    assert f"(see --yes): fetch {url}\n" in agent.run("-m", "up/m", "-p", "Read it").stderr


def test_a_redirect_to_another_host_is_reported(agent, mock, site, other):
    agent.configure("[web]\nallow_private = 127.0.0.0/30")
    target = site.add("/new", "Here")
    near, far = fetch(agent, mock, site.redirect("/old", "new"), site.redirect("/far", other.add("/", "There")))
    assert near["text"] == f"[Redirected to {target}]\nHere\n"
    assert f"fetch {other.url}/" in far["text"] and other.n_connections == 0


def test_a_granted_domain_is_read_freely_but_not_saved(agent, mock, site, other):
    agent.configure("[web]\nallow_private = 127.0.0.0/30\n[rights owner]\ndomains = 127.0.0.2")
    agent.configure("[permit site]\ntier = free\ndomain = 127.0.0.1")
    url = site.redirect("/", other.add("/", "There"))
    read, direct, saved = call(
        agent, mock, "fetch", {"url": url}, {"url": other.url}, {"url": url, "save_to": "a.md"}, flags=()
    )
    assert "There" in read["text"] and "There" in direct["text"]
    assert saved["refused"] and not list(agent.workspace.iterdir())


def test_saving_keeps_the_rules_on_hosts_and_paths(agent, mock, site, other):
    agent.configure("[web]\nallow_private = 127.0.0.0/30\n[permit no]\ntier = forbidden\ndomain = 127.0.0.2")
    url = site.add("/", f"<img src={other.add('/', PNG, 'image/png')}>")
    calls = [
        {"url": url, "save_to": "a.md"},
        {"url": other.url, "save_to": "b.png"},
        {"url": url, "save_to": ".mcp.json"},
    ]
    assert all("forbidden" in result["text"] for result in call(agent, mock, "fetch", *calls))
    assert [path.name for path in agent.workspace.iterdir()] == ["a.md"] and other.n_connections == 0


def test_a_proxy_gets_the_address_that_was_checked(agent, mock, site, other):
    other.add("/", "Proxied")
    agent.configure(f"[web]\nproxy = {other.url}")
    named, unlisted = fetch(agent, mock, f"http://localhost:{site.server_port}/", other.url, env={"no_proxy": "*"})
    assert "Proxied" in named["text"] and "loopback address" in unlisted["text"]
    assert other.paths == [f"CONNECT 127.0.0.1:{site.server_port}", "/"] and site.n_connections == 0


def test_a_proxy_may_be_left_to_resolve(agent, mock, site):
    site.add("/", "Proxied")
    agent.configure("[web]\nproxy_resolves = yes")
    public, local = fetch(agent, mock, "http://tea.invalid/", "http://tea.localhost/", env={"http_proxy": site.url})
    assert "Proxied" in public["text"] and "local address" in local["text"]
    assert site.paths == ["http://tea.invalid/"]


def test_the_shipped_skill_saves_a_page_with_its_images(agent, mock, site, other):
    site.add("/cup", PNG, "image/png")
    lost = other.add("/x.png", PNG, "image/png")
    url = site.add("/", f'<title>"Tea": 1</title><p>Hot <img src="/cup" alt=cup> <img src="{lost}">')
    (skill,) = call(agent, mock, "skill", {"name": "save-page"})
    arguments = json.loads(re.search(r"\{.*\}", skill["text"])[0]) | {"url": url}

    (saved,) = call(agent, mock, "fetch", arguments)
    assert "1 of its 2 images" in saved["text"] and other.n_connections == 0
    (image,) = (agent.workspace / "tea-images").iterdir()
    head = f'---\ntitle: "\\"Tea\\": 1"\nsource: "{url}"\n---\n\n'
    assert (agent.workspace / "tea.md").read_text() == f"{head}Hot ![cup](tea-images/{image.name}) ![]({lost})\n"
    assert image.read_bytes() == PNG

    (agent.workspace / "out").symlink_to(agent.user_home)
    again, outside = call(agent, mock, "fetch", arguments, arguments | {"save_to": "out/x.md"})
    assert "exists" in again["text"] and outside["failed"] and not list(agent.user_home.iterdir())


def test_a_workflow_gets_pages_and_hits_as_data(agent, site):
    agent.configure(f"[web]\nsearxng = {site.url}")
    url = site.add("/", "<title>Tea</title>Hot")
    site.add("/search", json.dumps({"results": [{"url": url, "title": "Hit", "content": "A"}]}), "application/json")
    text = """
        steps:
          hits: {tool: web_search, with: {query: tea}}
          page: {tool: fetch, with: {url: "${{ hits.data[0].url }}"}}
          both: {value: ["${{ hits.data }}", "${{ page.data }}"]}
    """
    hits, page = Flows(agent).run(text, "--yes")["output"]
    assert hits == [{"title": "Hit", "url": url, "snippet": "A"}]
    assert page == {"url": url, "title": "Tea", "markdown": "Hot\n"}


def test_saving_can_be_undone(agent, mock, site):
    agent.configure("[undo]\ntimeout = 5m")
    call(agent, mock, "fetch", {"url": site.add("/", "Hi"), "save_to": "a.md"})
    assert "undone in: a.md" in agent.run("undo").stdout and not list(agent.workspace.iterdir())


def test_https_needs_a_trusted_certificate_for_the_name(agent, mock, site):
    certificate = Certificate(agent.user_home)
    with Site("127.0.0.1", certificate.context) as secure:
        url = secure.add("/", "<title>T</title>Sealed")
        trusting = {"CURL_CA_BUNDLE": str(certificate.path)}
        good, misnamed = fetch(agent, mock, url, url.replace("127.0.0.1", "localhost"), env=trusting)
        (unknown,) = fetch(agent, mock, url)
    assert "Sealed" in good["text"] and misnamed["failed"] and "certificate" in unknown["text"]
    assert secure.paths == ["/"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.parametrize("namespaces", ["auto"] if is_sanitized() else ["auto", "off"])
def test_a_browser_renders_under_the_same_rules(agent, mock, site, other, namespaces):
    agent.configure(f"[sandbox]\nnamespaces = {namespaces}")
    agent.configure("[web]\nbrowser = chromium\nallow_private = 127.0.0.0/30\ntimeout = 5m")
    site.add("/data", "Brewed", "text/plain")
    script = "fetch('/data').then(r => r.text()).then(t => document.body.textContent = t + ' é')"
    url = site.add("/", f"<body>Wait<script src={other.url}/x.js></script><script>{script}</script>".encode("cp1252"))
    (result,) = fetch(agent, mock, url)
    assert result["text"] == "[Not loaded, since not granted: 127.0.0.2]\nBrewed é\n"
    assert other.n_connections == 0


def test_after_local_only_text_fetch_and_search_need_approval(agent, mock, site):
    agent.configure(f"searxng = {site.url}\n[permit web]\ntool = fetch, web_search\ntier = free")
    for tool, arguments in ("fetch", {"url": site.add("/", "tea")}), ("web_search", {"query": "tea"}):
        assert call(agent, mock, tool, arguments, flags=["--local-only"])[0]["refused"]
    assert site.n_connections == 0 and "tea" in fetch(agent, mock, site.url + "/", flags=())[0]["text"]


def test_search(agent, mock, other):
    mock.say("Hi.")
    agent.ask("Hi")
    assert "web_search" not in mock.tools

    agent.configure(f"[web]\nsearxng = {other.url}/?language=de\nsearch_results = 2")
    results = [{"url": f"https://a.example/{i}", "title": "A\nB", "content": None} for i in range(3)]
    other.add("/search", json.dumps({"results": [{"title": "no URL"}, *results]}), "application/json")
    (found,) = call(agent, mock, "web_search", {"query": "茶 & format=csv"}, flags=())
    assert [line for line in found["text"].split("\n") if line] == [
        "1. A B",
        results[0]["url"],
        "2. A B",
        results[1]["url"],
    ]
    assert parse_qs(urlsplit(other.paths[0]).query) == {
        "q": ["茶 & format=csv"],
        "format": ["json"],
        "language": ["de"],
    }

    other.add("/search", json.dumps({"results": [], "unresponsive_engines": [["one", "CAPTCHA"]]}))
    assert "CAPTCHA" in call(agent, mock, "web_search", {"query": "tea"})[0]["text"]
    other.add("/search", "Forbidden", status=403)
    assert "search.formats" in call(agent, mock, "web_search", {"query": "tea"})[0]["text"]


@pytest.mark.parametrize("line", ["proxy = proxy:3128", "searxng = search.lan", "allow_private = nas:8080"])
def test_a_faulty_setting_is_named(agent, line):
    agent.configure(f"[web]\n{line}")
    result = agent.run("skill", "list", check=False)
    assert result.returncode != 0 and line.split()[0] in result.stderr
