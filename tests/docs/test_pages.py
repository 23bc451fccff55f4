"""Every page can be reached, its links lead somewhere, and its settings are valid."""

import re
from pathlib import Path

import pytest

from wastewatch.settings import load_settings

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")])
CODE = ("app", "analysis", "pricing", "runtime", "schemas", "sinks", "sources", "streams", "benchmarks")


def name(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_a_file_and_its_heading(page):
    broken = [
        f"{name(target)}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(ROOT / "README.md")}
    assert [name(page) for page in PAGES if page not in listed] == ["README.md"]


def test_the_pages_that_the_code_names_exist():
    files = [file for folder in CODE for file in (ROOT / folder).rglob("*") if file.suffix in (".py", ".sql", ".html")]
    named = {page for file in files for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())}
    assert named
    assert sorted(named - {*map(name, PAGES)}) == []


def settings_examples():
    for page in PAGES:
        for number, example in enumerate(re.findall(r"^```toml\n(.*?)^```", page.read_text(), re.M | re.S), 1):
            if "[otel" not in example:  # Codex's own settings
                yield pytest.param(example, id=f"{name(page)}-{number}")


@pytest.mark.parametrize("example", [*settings_examples()])
def test_an_example_of_settings_is_valid_and_changes_something(example, tmp_path, monkeypatch):
    monkeypatch.setenv("WASTEWATCH_KAFKA_SASL_PASSWORD", "secret")
    usual = load_settings()
    (tmp_path / "wastewatch.toml").write_text(example)
    assert load_settings() != usual
