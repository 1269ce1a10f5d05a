"""A load level's figures, from the requests that were timed."""

from __future__ import annotations

import math
from collections import Counter
from statistics import fmean
from typing import Any

from ..timing import percentiles_ms
from .load import Taken
from .stream import Outcome

# An open loop is overloaded if its latency grows by this many seconds in each second, and that is
# this many standard errors.
MIN_GROWTH, MIN_ERRORS = 0.05, 4


def summarise(
    taken: list[Taken], slo: dict[str, float], open_seconds: float | None
) -> dict[str, Any]:
    """The fields of a `Level`. An open loop's requests came over `open_seconds`."""
    users = [outcomes for part in taken for outcomes in part.outcomes]
    every = [outcome for outcomes in users for outcome in outcomes]
    answered = [outcome for outcome in every if not outcome.error]
    tokens = sum(outcome.output_tokens for outcome in answered)
    growth = _growth(answered) if open_seconds else 0
    if open_seconds:
        # A queue that grows shows that the work took that much longer than its arrival.
        throughput = tokens / (open_seconds * (1 + growth))
    else:
        # Each user over its own whole requests, so that no edge of a window cuts through one.
        throughput = sum(
            sum(outcome.output_tokens for outcome in outcomes)
            / (outcomes[-1].end - outcomes[0].due)
            for outcomes in users
        )
    seconds = tokens / throughput if tokens else math.inf
    times = list(map(_times, answered))
    good = sum(all(own.get(key, 0) <= slo.get(key, math.inf) for key in own) for own in times)
    values = {
        "output_throughput": throughput,
        "goodput": good / seconds,
        "request_throughput": len(answered) / seconds,
        "error_share": 1 - len(answered) / len(every),
    }
    lags = {"client_lag": [lag for part in taken for lag in part.lags]}
    series = {key: [own[key] for own in times if key in own] for key in ("ttft", "tpot", "latency")}
    for key, samples in {**series, **lags}.items():
        values.update({f"{key}_{name}": ms for name, ms in (percentiles_ms(samples) or {}).items()})
    errors = Counter(outcome.error for outcome in every if outcome.error)
    return {
        "requests": len(every),
        "values": values,
        "is_overloaded": bool(growth),
        "error": errors.most_common(1)[0][0] if errors else None,
    }


def meets(level: dict[str, Any], slo: dict[str, float]) -> bool:
    """A request that fails misses every limit, so errors may be only the percentile's remainder."""
    percentile, values = slo.get("percentile", 99), level["values"]
    limits = {f"{key}_p{percentile:g}": 1000 * slo[key] for key in slo.keys() - {"percentile"}}
    limits["error_share"] = 1 - percentile / 100 + 1e-9
    return not level["is_overloaded"] and all(values.get(key, 0) <= limits[key] for key in limits)


def _times(outcome: Outcome) -> dict[str, float]:
    times = {"ttft": outcome.first - outcome.due, "latency": outcome.end - outcome.due}
    if outcome.output_tokens > 1:
        times["tpot"] = (outcome.end - outcome.first) / (outcome.output_tokens - 1)
    return times


def _growth(answered: list[Outcome]) -> float:
    """The slope of latency over the time of arrival, or 0 unless that clearly rises."""
    if len(answered) < 8:
        return 0
    dues, latencies = zip(*((item.due, item.end - item.due) for item in answered))
    middle, usual = fmean(dues), fmean(latencies)
    points = [(due - middle, latency - usual) for due, latency in zip(dues, latencies)]
    spread = sum(x * x for x, _ in points)
    slope = sum(x * y for x, y in points) / spread
    residual = sum((y - slope * x) ** 2 for x, y in points) / (len(points) - 2)
    return float(slope) if slope > max(MIN_GROWTH, MIN_ERRORS * math.sqrt(residual / spread)) else 0
