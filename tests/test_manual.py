import copy
import re
from pathlib import Path

import pytest

import elastiq
from benchmarks import headlines, manual
from benchmarks.report import load
from tests.support import ROOT

PAGES = [*manual.PAGES, ROOT / "CHANGELOG.md"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_figures_are_those_of_the_saved_results(page):
    text = page.read_text(encoding="utf-8")
    assert manual.refreshed(text) == text, "run python -m benchmarks.manual"


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    contents = (ROOT / "README.md").read_text(encoding="utf-8").split("## Manual")[1]
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in contents] == []


def test_every_file_that_the_architecture_names_is_there():
    paths = re.findall(r"`(\w+/[\w/]+\.py)`", prose(ROOT / "docs/architecture.md"))
    folders = {path: ROOT if path.startswith("tests/") else Path(elastiq.__path__[0]) for path in paths}
    assert paths and [path for path in paths if not (folders[path] / path).exists()] == []


def test_the_headlines_take_the_least_favourable_ratios(monkeypatch):
    saved = {
        name: copy.deepcopy(load(name)) for name in ("methods", "tick", "peers", "solver", "deadlines", "footprint")
    }
    saved["tick"]["figures"]["hexapod"]["streamed"]["with_planning_ratio"] = 7.0
    leg = saved["peers"]["figures"]["go2-leg"]
    leg["solvers"]["elastiq"] |= {"cold_us": 4.0, "warm_us": 9.0}
    leg["solvers"]["eaik"]["bare_us"] = 0.9
    leg["speed_up"]["warm"]["times"] = 1.2
    loop = saved["methods"]["loop"]
    loop["streaming"] = loop["moving"] | {"cost_us": {"p50": 777.0}}
    monkeypatch.setattr(headlines, "load", saved.get)
    text = headlines.headlines()
    for figure in (
        "7x as fast, when streaming",
        "9.0 us or less",
        "0.1x as fast",
        "1.2x the fastest",
        "777 us when streaming",
    ):
        assert figure in text
