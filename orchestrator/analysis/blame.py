"""Pins what is wrong with some pairs on their ends."""

from collections import Counter
from collections.abc import Iterable


def blame(
    bad: Iterable[tuple[str, ...]], good: Iterable[tuple[str, ...]]
) -> tuple[list[frozenset[str]], list[tuple[str, ...]]]:
    """The groups of ends that are cut off from the rest, and the bad pairs that those leave.

    Good pairs join ends into groups. A group is blamed for two or more bad pairs that lead out of
    it. One end is a group too, and the largest group is taken to be healthy.
    """
    left, good = sorted(set(bad)), list(good)
    group_of = {end: frozenset([end]) for pair in [*left, *good] for end in pair}
    if not good and left[1:]:
        return [frozenset(group_of)], []
    for a, b in good:
        if a not in group_of[b]:
            joined = group_of[a] | group_of[b]
            group_of |= dict.fromkeys(joined, joined)
    groups = sorted(set(group_of.values()), key=lambda group: (-len(group), min(group)))[1:]
    blamed: list[frozenset[str]] = []
    counts = Counter(end for pair in left for end in pair)
    always_bad = {end for end, group in group_of.items() if len(group) == 1 and counts[end] > 1}
    while True:
        leading_out = dict.fromkeys(groups, 0)
        for a, b in left:
            for group in {group_of[a]} ^ {group_of[b]}:
                if group in leading_out:
                    leading_out[group] += 1
        shares = {group: count / len(group) for group, count in leading_out.items() if count > 1}
        if not shares:
            # Its other bad pairs may have gone with partners that were blamed first.
            last = always_bad.intersection(end for pair in left for end in pair)
            blamed += [frozenset([end]) for end in sorted(last)]
            return blamed, [pair for pair in left if last.isdisjoint(pair)]
        blamed.append(worst := max(shares, key=shares.__getitem__))
        groups.remove(worst)
        left = [pair for pair in left if worst.isdisjoint(pair)]
