"""Says of each outlier whether it was slow again, and what may be the cause."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import fmean, median

from orchestrator.analysis.outliers import outliers
from orchestrator.analysis.telemetry import NOTABLE_THROTTLING
from orchestrator.records.acceptance import Suspect
from orchestrator.records.kinds import Traits
from orchestrator.records.result import Result

BEYOND_CHANCE = 3
LOWER_CLOCK, HOTTER_DEGREES = 0.03, 8


def suspects(results: list[Result], kinds: dict[str, Traits]) -> list[Suspect]:
    by_id = {one.id: one for one in results}
    speeds = {one.id: [v for own in one.trial_speeds.values() for v in own] for one in results}
    found = []
    for outlier in outliers(results, speeds, kinds):
        result = by_id[outlier.id]
        # It was picked for being low, so only fresh trials can say by how much.
        again = result.retest_speeds and outlier.usual - fmean(map(math.log, result.retest_speeds))
        gap = again if isinstance(again, float) and again > outlier.allowed / 2 else None
        outcome = (
            "reproduced"
            if gap
            else "not reproduced"
            if result.retest_speeds
            else "not measured again"
        )
        # Retests run on an idle node, where shared power or cooling may be no limit.
        if outcome == "not reproduced" and outlier.gap > BEYOND_CHANCE * outlier.allowed:
            outcome = "intermittent"
        suspect = {
            "where": outlier.where,
            "result": result.id,
            "deficit": 1 - math.exp(-(gap or outlier.gap)),
            "outcome": outcome,
            "causes": list(_causes(result, [by_id[name] for name in outlier.peers], kinds)),
        }
        found.append(Suspect.model_validate(suspect))
    return found


def _causes(result: Result, peers: list[Result], kinds: dict[str, Traits]) -> Iterator[str]:
    def traits(one: Result) -> dict[str, str]:
        return kinds[one.hardware or ""] | one.conditions

    for key, own in traits(result).items():
        usual = Counter(traits(peer).get(key) for peer in peers).most_common(1)[0][0]
        if usual and own != usual:
            yield f"{key} is {own}, where its peers have {usual}"
    if result.disturbed:
        yield "other work used its devices"
    if not (use := result.telemetry):
        return
    for cause, share in (use.throttled or {}).items():
        if share >= NOTABLE_THROTTLING:
            held = "power-capped" if cause == "power cap" else f"held down ({cause})"
            yield f"{held} for {share:.0%} of the window"
    others = [peer.telemetry for peer in peers if peer.telemetry]
    clocks = [one.clock_mhz for one in others if one.clock_mhz]
    if use.clock_mhz and clocks and use.clock_mhz < (1 - LOWER_CLOCK) * median(clocks):
        yield f"clocked at {use.clock_mhz:,.0f} MHz against {median(clocks):,.0f}"
    heats = [one.temperature_c for one in others if one.temperature_c]
    if use.temperature_c and heats and use.temperature_c > median(heats) + HOTTER_DEGREES:
        yield f"at {use.temperature_c:.0f} °C against {median(heats):.0f}"
