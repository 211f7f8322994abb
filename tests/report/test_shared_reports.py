"""Markdown through a real CommonMark parser, and HTML in a real browser."""

import json
import os
import pickle
import random
import shutil

import pytest
from markdown_it import MarkdownIt
from support import cli

import envcheck
from envcheck import Finding, Fix, Report, Skipped, Snapshot

HOSTILE = [
    "<script>document.title='run'</script>",
    "\"><img src=x onerror=document.title='run'>",
    "' onmouseover='document.title=1",
    "</style></div><h1>",
    "[click](javascript:alert(1))",
    "```\n### error[fake]: text\n```",
    "**bold**_x_`a``b`~~c~~&amp;$x$|@someone#1\\",
    "www.example.invalid",
    "\x1b[31m\u202e\udc80é",
]


def report_of(**facts):
    return envcheck.check(snapshot=Snapshot.from_json(json.dumps({"snapshot": 1, **facts})))


def broken(needer, provider, site="/env/site", **facts):
    """The report on a package that imports a name which the other lacks."""
    fault = {
        "kind": "missing-name",
        "needer": {"path": f"{site}/a/__init__.py", "package": needer},
        "provider": {"path": f"{site}/b/__init__.py", "package": provider},
        "wanted": ["b.feature"],
        "breaks": ["a"],
        "symptom": f"ImportError: {provider} in {site}/b",
    }
    packages = [
        {"name": needer, "version": "1.0", "modules": ["a"]},
        {"name": provider, "version": "2.0", "modules": ["b"]},
    ]
    return report_of(packages=packages, faults=[fault], imports={"a": ["b"]}, **facts)


def saying(text):
    finding = Finding("rule", "error", text, (text,), (text,), text, (text,), fixes=(Fix(text, (text, "a")),))
    return Report(
        (finding,), (Skipped(text, text),), {"python": text}, _versions={text: text}, _gpu_grid=((text,),) * 2
    )


def test_markdown_has_a_heading_a_finding_and_ends_with_versions(env):
    env.install("core", "1.0", {"core/__init__.py": "other = 1"})
    env.install("addon", "3.0", {"addon/__init__.py": "from core import feature"}, requires=["core>=2"])
    done = cli("--python", env.python, "--format", "markdown", env={"HOME": env.prefix.parent})
    assert done.returncode == 1
    assert [line.partition(":")[0] for line in done.stdout.splitlines() if line[:3] == "###"] == [
        "### error[missing-name]"
    ]
    assert done.stdout.endswith("```text\naddon==3.0\ncore==1.0\n```\n")
    assert "~/env" in done.stdout and str(env.prefix.parent) not in done.stdout


@pytest.mark.parametrize(
    "home", ["/home/alice", "/Users/alice", "/mnt/nfs/home/alice.b", "C:\\Users\\alice smith", "/root"]
)
def test_markdown_masks_the_home_and_host_of_another_machine(home):
    python = {"version": "3.11.2", "prefix": f"{home}/venv", "executable": f"{home}/venv/bin/python"}
    report = broken(
        "addon", "core", "/scratch/gpu-17/gpu-17.example.invalid", host="gpu-17.example.invalid", python=python
    )
    markdown = report.render("markdown")
    assert "3.11.2 in ~/venv" in markdown and "/scratch/HOST/HOST/b" in markdown
    assert not [word for word in ("alice", "smith", "/root", "gpu-17", "example") if word in markdown]


def test_masking_spares_what_only_looks_like_a_host_or_home():
    markdown = broken("addon", "torch", "/rootfs/a/b/c/home/views", host="torch").render("markdown")
    assert "HOST" not in markdown and "/rootfs/a/b/c/home/views" in markdown


def test_text_stays_text_in_markdown():
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    outline = [token.type for token in parser.parse(saying("plain").render("markdown"))]
    chance = random.Random(8)
    soup = ["a" + "".join(chance.choices("ab _*`[]()<>!#&\\~|:@", k=12)) + "z" for _ in range(300)]
    for text in (*HOSTILE, *soup):
        tokens = parser.parse(saying(text).render("markdown"))
        assert [token.type for token in tokens] == outline, text
        assert {child.type for token in tokens for child in token.children or ()} <= {"text", "code_inline"}, text
        if text.isprintable():
            heading = next(tokens[index + 1] for index, token in enumerate(tokens) if token.tag == "h3")
            assert "".join(child.content for child in heading.children) == f"error[rule]: {text}"


def test_a_report_draws_the_same_after_pickling():
    report = broken("addon", "core")
    assert pickle.loads(pickle.dumps(report))._repr_html_() in report.render("html")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-sync"]
    flags += ["disable-component-update", "host-resolver-rules=MAP * ~NOTFOUND", "window-size=1000,800"]
    flags += [f"user-data-dir={tmp_path_factory.mktemp('profile')}", *(["no-sandbox"] if os.geteuid() == 0 else [])]
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def show(browser, tmp_path):
    """Open a page, and return a function that evaluates JavaScript in it."""

    def show(page, scheme="light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        (tmp_path / "page.html").write_text(page, encoding="ascii")
        browser.get((tmp_path / "page.html").as_uri())
        return lambda code: browser.execute_script(f"const all = s => [...document.querySelectorAll(s)]; return {code}")

    return show


@pytest.mark.slow
def test_the_broken_link_joins_the_layers_of_its_parties(show):
    machine = {"python": {"version": "3.11.2"}, "os": {"glibc": "2.36"}, "cpu": {"arch": "x86_64"}}
    ask = show(broken("addon", "core", driver={"version": "550.54"}, **machine).render("html"))
    names = ["packages", "", "interpreter", "system", "driver", "hardware"]
    assert ask("all('.name').map(e => e.textContent)") == names
    assert ask("all('.part.error').map(e => e.firstChild.data.trim())") == ["addon 1.0", "core 2.0"]
    (link,), layers = (ask(f"all('{name}').map(e => e.getBoundingClientRect())") for name in (".link", ".layer"))
    assert [layer["top"] for layer in layers] == sorted(layer["top"] for layer in layers)
    assert (
        layers[0]["top"] < link["top"] < layers[0]["bottom"] < layers[1]["top"] < link["bottom"] < layers[1]["bottom"]
    )
    assert ask("performance.getEntriesByType('resource').length") == 0


@pytest.mark.slow
def test_hostile_names_stay_text_in_a_browser(show):
    outline = "all('*').map(e => e.tagName + e.getAttributeNames())"
    for make in (saying, lambda name: broken(f"{name} one", f"{name} two")):
        # As in a notebook, where no policy of the page would hide a mistake.
        plain = show(f"<title>safe</title>{make('no markup!')._repr_html_()}")(outline)
        for name in HOSTILE:
            ask = show(f"<title>safe</title>{make(name)._repr_html_()}")
            assert ask(f"[document.title, {outline}]") == ["safe", plain]
            assert not name.isprintable() or name in ask("all('h2')[0].textContent")
    ask = show(broken("x" * 5000, "core").render("html"))
    assert ask("document.documentElement.scrollWidth <= window.innerWidth")


@pytest.mark.slow
def test_light_and_dark_follow_the_system_or_the_notebook(show):
    report = broken("addon", "core")
    is_dark = "getComputedStyle(all('.envcheck')[0]).backgroundColor.match(/\\d+/)[0] < 128"
    assert not show(report.render("html"))(is_dark) and show(report.render("html"), "dark")(is_dark)
    assert not show(f"<body data-jp-theme-light=true>{report._repr_html_()}", "dark")(is_dark)
    assert show(f"<body data-jp-theme-light=false>{report._repr_html_()}")(is_dark)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_styles_do_not_leak_into_a_notebook(show, scheme):
    tags = ("h1", "h2", "p", "section", "dl", "dt", "dd", "b", "table")
    classes = ("error", "warning", "note", "name", "stack", "layer", "part", "number", "link")
    cells = "".join(f"<{tag}>x</{tag}>" for tag in tags) + "".join(f"<i class={name}>x</i>" for name in classes)
    properties = "['color', 'background', 'font', 'margin', 'padding', 'border', 'display', '--bg', '--mark']"
    styles = f"all('html, body, main *').map(e => {properties}.map(p => getComputedStyle(e).getPropertyValue(p)))"
    notebook = f"<!DOCTYPE html><main>{cells}</main>"
    before = show(notebook, scheme)(styles)
    assert show(notebook + broken("addon", "core")._repr_html_(), scheme)(styles) == before
