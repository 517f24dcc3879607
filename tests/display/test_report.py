"""The page stands alone, keeps the user's text as text, and fits wide and narrow windows."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import playout as po
from tests.cli.running import run

MARKUP = '<b id="made">R&D</b> 規則'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.words = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.words.append(text.strip())

    def figures(self):
        """The text in each figure."""
        sources = [attributes["src"].partition("base64,")[2] for tag, attributes in self.tags if tag == "img"]
        return [list(ElementTree.fromstring(base64.b64decode(source)).itertext()) for source in sources]


@pytest.fixture(scope="module")
def comparison():
    entries = {MARKUP: "optimal", "long" * 40 + "\x01": "random", "learned": po.QLearning(step_size=0.125)}
    return po.compare("blackjack", entries, seeds=2, train_steps=2000, episodes=2000, seed=4321)


@pytest.fixture(scope="module")
def path(comparison, tmp_path_factory):
    results = {MARKUP: comparison, "Solved": po.solve("blackjack")}
    return po.report(results, tmp_path_factory.mktemp("report") / "page.html", title=MARKUP + "!")


def test_the_page_needs_no_other_file(path):
    tags = Page(path).tags
    assert not {"script", "link", "iframe"} & {tag for tag, _ in tags}
    addresses = [
        value for _, attributes in tags for name, value in attributes.items() if name in ("src", "href")
    ]
    assert len(addresses) == 7 and all(address.startswith("data:image/svg+xml") for address in addresses)
    assert not re.search(r"url\(|@import", path.read_text("utf-8"))


def test_names_stay_text_in_the_page_and_its_figures(path):
    page = Page(path)
    assert "b" not in {tag for tag, _ in page.tags}
    assert page.words.count(MARKUP) >= 2
    assert MARKUP in page.figures()[0]


def test_it_has_the_figures_and_the_settings_to_repeat_them(path, comparison):
    words = Page(path).words
    assert comparison["learned"].figures()[0] in words
    for name, value in ("seed", "4321"), ("train_steps", "2000"), ("sab", "True"), ("tolerance", "1e-06"):
        assert words[words.index(name) + 1] == value
    assert any("step_size=0.125" in word for word in words)


def test_threads_write_the_same_page(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        paths = pool.map(lambda name: po.report(po.Estimate(1, 0, 2), tmp_path / name), "abc")
        assert len({path.read_bytes() for path in paths}) == 1


def test_policies_values_figures_and_results_without_figures_are_taken(tmp_path):
    best = po.solve(po.problem("gambler", goal=10))
    page = Page(po.report([best.policy, best.q, po.plot(best), po.check("gambler")], tmp_path / "page.html"))
    assert [tag for tag, _ in page.tags].count("section") == 4 and len(page.figures()) == 3


@pytest.mark.parametrize("results", [[], [po.Estimate(1, 0, 2), "text"]])
def test_a_refusal_keeps_the_old_page(tmp_path, results):
    (path := tmp_path / "page.html").write_text("old")
    with pytest.raises(po.PlayoutError, match="report"):
        po.report(results, path)
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    "command",
    [
        "solve gambler",
        "evaluate blackjack --policy random --episodes 100",
        "predict blackjack --policy random --method monte-carlo --episodes 1",
        "learn blackjack --episodes 1",
        "plan blackjack --simulations 1",
    ],
)
def test_the_command_line_writes_it(tmp_path, command):
    assert run(*command.split(), "--report", str(tmp_path / "page.html")).status == 0
    assert Page(tmp_path / "page.html").figures()


MEASURE = """<script>
const seen = [];
for (const width of [1280, 360]) {
  const frame = Object.assign(document.createElement("iframe"), {width, height: 800, srcdoc: %s});
  frame.onload = () => {
    const page = frame.contentDocument, images = [...page.images];
    seen.push({
      width,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      drawn: images.filter(image => image.naturalWidth > 0 && image.width > 280).length,
      columns: new Set(images.map(image => image.x)).size,
      heading: page.querySelector("h1").textContent,
    });
    document.title = JSON.stringify(seen);
  };
  document.documentElement.append(frame);
}
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_lays_it_out_wide_and_narrow(path, tmp_path):
    harness = tmp_path / "harness.html"
    harness.write_text(MEASURE % json.dumps(path.read_text("utf-8")).replace("<", "\\u003c"))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    dumped = subprocess.run([*command, harness.as_uri()], capture_output=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dumped.decode())[1]))
    alike = {"overflow": 0, "drawn": 7, "heading": MARKUP + "!"}
    assert {view.pop("width"): view for view in seen} == {
        1280: alike | {"columns": 2},
        360: alike | {"columns": 1},
    }
