"""The manual's links lead somewhere, and its man pages have every name that a script can meet."""

import json
import re

import pytest
from harness import RANKFS, RANKFS_CAT, RANKFS_RUN, ROOT, run, wait_for
from mpi_jobs import MPICH

GUIDES = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *GUIDES]
MAN_PAGES = {path.stem: path.read_text() for path in (ROOT / "docs/man").glob("*.scd")}


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def marked_names(*pages):
    """What these man pages have in bold or underlined."""
    text = "".join(MAN_PAGES[page] for page in pages)
    return {name for _, name in re.findall(r"(?<!\w)([*_])(\S+?)\1(?!\w)", text)}


def keys(value):
    if isinstance(value, dict):
        return set(value) | keys(list(value.values()))
    return set().union(*map(keys, value)) if isinstance(value, list) else set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_man_page_is_installed_listed_and_rightly_named():
    assert [page for page in MAN_PAGES if page not in (ROOT / "docs/meson.build").read_text()] == []
    reference = re.compile(r"\*([\w.-]*rankfs[\w.-]*)\*\((\d)\)")
    for page, text in MAN_PAGES.items():
        named = {".".join(match) for match in reference.findall(text)}
        assert named <= set(MAN_PAGES), page
        assert page != "rankfs.1" or named == set(MAN_PAGES) - {page}
    for page in PAGES:
        named = set(re.findall(r"`man (\S+)`", prose(page)))
        assert named <= {name.rpartition(".")[0] for name in MAN_PAGES}, page.name


@pytest.mark.parametrize("program", [RANKFS, RANKFS_CAT, RANKFS_RUN], ids=lambda path: path.name)
def test_every_flag_is_in_the_programs_man_page(program):
    flags = set(re.findall(r"(?<![\w-])--?[a-zA-Z][a-z-]*", run(program, "--help").stdout))
    examples = {"-np", "--nproc-per-node", "-u"}  # of other programs
    assert "--help" in flags
    assert flags - examples - marked_names(f"{program.name}.1") == set()


def test_every_file_column_and_key_of_a_hung_job_is_in_a_man_page(source, mount):
    view = mount(source)
    with MPICH.start(source, 3, "recipes", options=["-t", "0.5"]):
        wait_for(lambda: view.states() == ["stalled", "stalled", "running"])
        wait_for(lambda: json.loads(view.bytes("stacks.json"))["groups"])
        wait_for(lambda: json.loads(view.bytes("diagnosis.json"))["places"])
        files = run("find", view.path, "-type", "f", "-printf", "%P\n").stdout.split()
        names = {re.sub(r"rank\d", "rank0", file.removeprefix("control/")) for file in files}
        for file in files:
            if file.endswith(".json"):
                names |= keys(json.loads(view.bytes(file)))
        for table in "status", "runs", "profile", "hotspots", "resources", "traffic.csv":
            head = re.search(r"^[^#].*", view.bytes(table).decode(), re.M)[0]
            names |= set(re.findall(r"\w+", head))
        names |= keys(view.events(0))
    assert {"abort_busy_after", "holds_gil", "min_rank", "peer"} <= names
    assert names - marked_names("rankfs-files.7", "rankfs-diagnosis.7", "rankfs-events.7") == set()
