"""Finds the hardware that a user's short name for it means."""

import re


def words_of(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.casefold()))


def matching(given: str, names: list[str]) -> str:
    """Whole words must match, so that A10 is not an A100."""
    exact = [name for name in names if words_of(name) == words_of(given)]
    matches = exact or [
        name for name in names if words_of(given) and words_of(given) <= words_of(name)
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(
            f"{given!r} matches several: {'; '.join(matches)}. Write more of the name."
        )
    raise ValueError(f"{given!r} matches no hardware. There is: {'; '.join(names)}.")
