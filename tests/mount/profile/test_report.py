"""export/report.html holds everything, keeps users' text as text, and is legible in a browser."""

import re
import shutil
from html.parser import HTMLParser

import pytest
from browser import Browser
from harness import BUILD, FIXTURES, Cat, run, wait_for
from mpi_jobs import OPEN_MPI, SOURCES
from verdicts import TIMEOUT_OPTION, await_verdict

WAITS = ["Who waits for whom", "Stacks"]
TIMES = ["Over the run", "Hotspots", "Time by rank", "Top sites", "Traffic"]
SECTIONS = ["Findings", *WAITS, *TIMES]
TAGS = """html meta title style p h1 h2 h3 b i pre code div table tr th td
    svg g rect path text marker"""
MARKUP = "<img src=x onerror='a'>&lt;"

# The texts that leave their picture or box, or lie on another; and the least contrast of any.
LEGIBILITY = """(() => {
  const faults = [];
  for (const svg of document.querySelectorAll("svg")) {
    const texts = [...svg.querySelectorAll("text")].map(text => [text, text.getBoundingClientRect()]);
    for (const [text, a] of texts) {
      const frame = (text.closest(".box")?.querySelector("rect") ?? svg).getBoundingClientRect();
      const leaves = a.left < frame.left - 1 || a.right > frame.right + 1 || a.bottom > frame.bottom + 1;
      const collides = texts.some(([other, b]) => other != text &&
          a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom);
      if (leaves || collides || a.height < 9) faults.push(text.textContent);
    }
  }
  const luminance = color => color.match(/\\d+/g).slice(0, 3).reduce(
      (sum, part, i) => sum + [0.2126, 0.7152, 0.0722][i] * (part / 255) ** 2.2, 0.05);
  const page = luminance(getComputedStyle(document.body).backgroundColor);
  const contrasts = [...document.querySelectorAll("h1, b, p, td, th, pre, text")].map(each => {
    const style = getComputedStyle(each);
    const ink = luminance(each.tagName == "text" ? style.fill : style.color);
    return Math.max(ink / page, page / ink);
  });
  const root = document.documentElement;
  return {faults, dark: page < 0.2, contrast: Math.min(...contrasts),
          scrolls: root.scrollWidth > root.clientWidth};
})()"""


class Page(HTMLParser):
    def __init__(self, view):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.html = view.text("export/report.html")
        self.feed(self.html)
        assert self.tags <= set(TAGS.split())
        assert not [name for name in self.attributes if re.match("on|src|href", name)]
        assert len(self.html.encode()) < 2_000_000
        self.titles = [text for text in self.texts if text in SECTIONS]
        assert set(self.titles) >= {*WAITS, *TIMES}

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data.strip())

    def section(self, title):
        after = self.texts[self.texts.index(title) + 1 :]
        ends = [after.index(other) for other in SECTIONS if other in after]
        return "\n".join(filter(None, after[: min(ends, default=None)]))


def hung_job(source):
    """A job that has sent messages and hung, built from a file whose name is markup."""
    folder = source.parent
    shutil.copy(SOURCES / "measured.c", folder / f"{MARKUP}.c")
    run("mpicc.openmpi", "-g", f"-I{SOURCES}", f"{MARKUP}.c", "-o", "job", cwd=folder)
    arguments = source, 4, folder / "job", "messages", "hang"
    with OPEN_MPI.start(*arguments, options=TIMEOUT_OPTION, cwd=folder):
        await_verdict(Cat(source), ("waiting", None, [1]), busy=[1])
        wait_for(lambda: not Cat(source).json("stacks.json")["without"])


def slow_job(source):
    OPEN_MPI.run(source, 4, "uneven", "halo", 5, flags=["-O2"])


def large_job(source):
    run(BUILD / "tests/bench/make_job", source, 100_000, "profile", "stacks", "samples", timeout=600)


def test_a_hung_job_is_all_there_with_its_text_as_text(source):
    hung_job(source)
    view = Cat(source)
    page = Page(view)
    headline, *sentences = view.text("diagnosis").splitlines()
    assert headline in " ".join(page.texts) and set(sentences) <= set(page.texts)
    assert page.titles[-len(TIMES) :] == TIMES
    site = re.escape(MARKUP) + r"\.c:\d+"
    assert re.match(f"ranks 0 and 2-3\nMPI_Barrier at {site}\nrank 1\n", page.section("Who waits for whom"))
    assert re.match(f"rank 1, after no call .*{site}", page.section("Stacks"), re.DOTALL)
    assert "rank 3: waited " in page.section("Time by rank")
    assert re.search(f"\nMPI_Barrier\n\\w+ at {site}\n3\n", page.section("Top sites"))
    assert "3 to 0: 80 B, 5 messages" in page.section("Traffic")


def test_a_slow_job_has_its_time_by_rank_and_by_place(source):
    run(BUILD / "tests/bench/make_job", source, 64, "events=0", "profile", "samples")
    page = Page(Cat(source))
    assert page.titles[-len(WAITS) :] == WAITS
    axis = page.section("Over the run")
    assert axis.startswith("rank 32\n95% running\n5% waiting for other ranks\n") and "\n60-63\n" in axis
    hotspots = page.section("Hotspots")
    assert re.search(r"\nrefine at solver.c:25\nmain\nrunning\n7.\d%\n2 min, rank 6\n33 min, rank 32\n", hotspots)
    assert re.search(r"\nFlame graph\nmain: 30.6 h\nmain\ncorrect: 7.[67] h\n", hotspots)


def test_a_source_with_little_to_show_has_a_page(source):
    assert "no rank has a profile" in Page(Cat(source)).section("Time by rank")
    assert "another tool's trace" in Page(Cat(FIXTURES / "gloo/slow")).section("Hotspots")
    assert "no point-to-point" in Page(Cat(FIXTURES / "rankfs-1/source")).section("Traffic")


@pytest.mark.slow
@pytest.mark.parametrize("job", [hung_job, slow_job, large_job])
def test_the_page_is_legible_in_chromium(source, tmp_path, job):
    job(source)
    file = tmp_path / "report.html"
    file.write_text(Page(Cat(source)).html)
    with Browser(tmp_path / "browser") as browser:
        for scheme in "light", "dark":
            assert browser.open(file, scheme) == [file.as_uri()]
            found = browser.evaluate(LEGIBILITY)
            browser.screenshot(tmp_path / f"{scheme}.png")
            assert (found["faults"], found["dark"], found["scrolls"]) == ([], scheme == "dark", False)
            assert found["contrast"] >= 4.5
        browser.open(file, width=400)
        assert not browser.evaluate(LEGIBILITY)["scrolls"]
