"""A load level's figures, from the requests that were timed."""

from __future__ import annotations

import math
from collections import Counter
from statistics import fmean
from typing import Any

from ..timing import percentiles_ms
from .load import Taken
from .stream import Outcome

# An open loop is overloaded if its latency or its TTFT grows by this many seconds in each second,
# and that is this many standard errors. TTFT does not vary with an answer's length.
MIN_GROWTH, MIN_TTFT_GROWTH, MIN_ERRORS = 0.05, 0.02, 4


def summarise(
    taken: list[Taken], slo: dict[str, float], open_seconds: float | None
) -> dict[str, Any]:
    """The fields of a `Level`. An open loop's requests came over `open_seconds`."""
    users = [outcomes for part in taken for outcomes in part.outcomes]
    every = [outcome for outcomes in users for outcome in outcomes]
    answered = [outcome for outcome in every if not outcome.error]
    tokens = sum(outcome.output_tokens for outcome in answered)
    growth, is_overloaded = _growth(answered) if open_seconds else (0, False)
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
        "is_overloaded": is_overloaded,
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
    if later := outcome.output_tokens - outcome.first_tokens:
        times["tpot"] = (outcome.end - outcome.first) / later
    elif outcome.output_tokens > 1:  # it came all at once, so only an upper bound is known
        times["tpot"] = times["latency"] / outcome.output_tokens
    return times


def _growth(answered: list[Outcome]) -> tuple[float, bool]:
    """How fast the queue grows, in seconds a second, and whether that is beyond doubt."""
    if len(answered) < 8:
        return 0, False
    whole, whole_error = _slope([(item.due, item.end - item.due) for item in answered])
    ttft, ttft_error = _slope([(item.due, item.first - item.due) for item in answered])
    if whole > max(MIN_GROWTH, MIN_ERRORS * whole_error):
        return whole, True
    return max(0, ttft), ttft > max(MIN_TTFT_GROWTH, MIN_ERRORS * ttft_error)


def _slope(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    """By least squares, with its standard error."""
    middle, usual = (fmean(values) for values in zip(*pairs))
    points = [(x - middle, y - usual) for x, y in pairs]
    spread = sum(x * x for x, _ in points)
    slope = sum(x * y for x, y in points) / spread
    residual = sum((y - slope * x) ** 2 for x, y in points) / (len(points) - 2)
    return slope, math.sqrt(residual / spread)
