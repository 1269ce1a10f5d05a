"""Says of each outlier whether it was slow again, and what may be the cause."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import fmean, median

from orchestrator.analysis.outliers import outliers
from orchestrator.analysis.peers import Outlier
from orchestrator.analysis.telemetry import NOTABLE_THROTTLING
from orchestrator.records.acceptance import Retest, Straggler
from orchestrator.records.findings import Finding, finding
from orchestrator.records.kinds import Traits
from orchestrator.records.result import Result

BEYOND_CHANCE = 3
# Enough to tell what is usual.
MAX_PEERS = 32
LOWER_CLOCK, HOTTER_CELSIUS = 0.03, 8


def find_stragglers(results: list[Result], kinds: dict[str, Traits]) -> list[Straggler]:
    results = [result for result in results if result.node]  # a whole kind has no peers
    by_id = {result.id: result for result in results}
    speeds = {
        result.id: [v for on_target in result.trial_speeds.values() for v in on_target]
        for result in results
    }
    stragglers = []
    for outlier in outliers(results, speeds, kinds):
        result = by_id[outlier.id]
        peers = [by_id[name] for name in outlier.peers[:MAX_PEERS] if name != result.id]
        outcome, gap = _retested(outlier, by_id)
        stragglers.append(
            Straggler(
                part=outlier.part,
                result=result.id,
                results=_showing(outlier, speeds),
                deficit=1 - math.exp(-gap),
                outcome=outcome,
                findings=list(_causes(result, peers, kinds)),
            )
        )
    return stragglers


def _showing(outlier: Outlier, speeds: dict[str, list[float]]) -> list[str]:
    """Of the results that were pooled, those that are slow themselves."""
    return [
        name
        for name, usual in outlier.usual.items()
        if name == outlier.id or usual - fmean(map(math.log, speeds[name])) > outlier.gap / 2
    ]


def _retested(outlier: Outlier, results: dict[str, Result]) -> tuple[Retest, float]:
    """With its gap. It was picked for being low, so only fresh trials can say by how much."""
    gaps = [
        usual - fmean(map(math.log, speeds))
        for name, usual in outlier.usual.items()
        if (speeds := results[name].retest_speeds)
    ]
    if not gaps:
        return "not measured again", outlier.gap
    if (gap := median(gaps)) > outlier.allowed / 2:
        return "reproduced", gap
    # Retests run on an idle node, where shared power or cooling may be no limit.
    is_beyond_chance = outlier.gap > BEYOND_CHANCE * outlier.allowed
    return "intermittent" if is_beyond_chance else "not reproduced", outlier.gap


def _causes(result: Result, peers: list[Result], kinds: dict[str, Traits]) -> Iterator[Finding]:
    def traits(member: Result) -> dict[str, str]:
        return kinds[member.hardware or ""] | member.conditions

    for key, value in traits(result).items():
        usual = Counter(traits(peer).get(key) for peer in peers).most_common(1)[0][0]
        if usual and value != usual:
            yield finding("differs_from_peers", key=key, value=value, usual=usual)
    if result.disturbed:
        yield finding("shared_devices")
    if not (use := result.telemetry):
        return
    for cause, share in (use.throttled or {}).items():
        if share >= NOTABLE_THROTTLING:
            yield finding("throttled_window", cause=cause, share=share)
    others = [peer.telemetry for peer in peers if peer.telemetry]
    clocks = [other.clock_mhz for other in others if other.clock_mhz]
    if use.clock_mhz and clocks and use.clock_mhz < (1 - LOWER_CLOCK) * median(clocks):
        yield finding("low_clock", mhz=use.clock_mhz, usual=median(clocks))
    heats = [other.temperature_c for other in others if other.temperature_c]
    if use.temperature_c and heats and use.temperature_c > median(heats) + HOTTER_CELSIUS:
        yield finding("hot", celsius=use.temperature_c, usual=median(heats))
