"""Every relative link in the Markdown files leads to a file, and to a heading that it has."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from support import ROOT

FOLDERS = "agents", "benchmarks", "docs", "drain", "examples", "lint", "tests/agents"
PAGES = [
    page
    for page in [*ROOT.glob("*.md"), *(x for name in FOLDERS for x in (ROOT / name).rglob("*.md"))]
    if "node_modules" not in page.parts
]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    for block in tokens(page):
        for token in [block, *(block.children or [])]:
            if token.type.startswith("html"):
                yield from re.findall(r'(?:src|href)="([^"]+)"', token.content)
            elif target := token.attrGet("href") or token.attrGet("src"):
                yield target


def anchors(page):
    """As GitHub makes them."""
    found = []
    for opening, title in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(token.content for token in title.children)
            found.append(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-"))
    return {*found, *(f"{x}-{n}" for x in found for n in range(1, found.count(x)))}


def leads_somewhere(page, link):
    target = (page.parent / unquote(link.path)).resolve() if link.path else page
    if not target.exists():
        return False
    return not link.fragment or (target.suffix == ".md" and link.fragment in anchors(target))


def test_every_relative_link_resolves():
    found = [(page, urlsplit(link)) for page in PAGES for link in links(page)]
    relative = [(page, link) for page, link in found if not link.scheme]
    broken = [
        f"{page.relative_to(ROOT)}: {link.geturl()}"
        for page, link in relative
        if not leads_somewhere(page, link)
    ]
    assert len(relative) > 100
    assert not broken, "\n".join(broken)


def test_the_readme_leads_to_every_page():
    named = {urlsplit(link).path for link in links(ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")} <= named
