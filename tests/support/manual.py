"""The docs, and the examples in them."""

import re

from support.commands import ROOT

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def commands(page):
    """The lines of a page's shell blocks, without their comments."""
    (text,) = (text for path, text in PAGES.items() if path.stem == page)
    lines = (line for block in blocks(text, "sh") for line in block.splitlines())
    return [command for line in lines if (command := line.partition(" #")[0].strip())]
