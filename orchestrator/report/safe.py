"""Keeps users' text text."""

import re

# Control characters, and those that reverse the text after them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    if text.isprintable():  # much quicker than the pattern
        return text
    return _UNPRINTABLE.sub(lambda match: " " if match[0].isspace() else "\ufffd", text)
