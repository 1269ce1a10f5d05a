"""The docs, and the examples in them."""

import re

from support.commands import ROOT

_PATHS = (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md")))
PAGES = {path: path.read_text() for path in _PATHS}


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def page_name(path):
    return str(path.relative_to(ROOT).with_suffix("")).removeprefix("docs/")


def commands(page):
    """The lines of a page's shell blocks, without their comments."""
    (text,) = (text for path, text in PAGES.items() if page_name(path) == page)
    lines = (line for block in blocks(text, "sh") for line in block.splitlines())
    return [command for line in lines if (command := line.partition(" #")[0].strip())]
