"""A figure with its interval."""

from dataclasses import dataclass

# Where an interval reaches zero, its reciprocal stops at this many times the mean.
MAX_RECIPROCAL = 1000


@dataclass(slots=True, unsafe_hash=True)
class Estimate:
    """A mean and its 95% interval, which one trial cannot give."""

    mean: float
    low: float | None = None
    high: float | None = None

    @property
    def spread(self) -> float | None:
        """How far the interval reaches above the mean, as a share of it."""
        return None if self.high is None else self.high / self.mean - 1

    def is_within(self, tolerance: float) -> bool:
        """Whether half of the interval's width is at most this share of the mean."""
        if self.low is None or self.high is None:
            return False
        return (self.high - self.low) / 2 <= tolerance * self.mean

    def times(self, factor: float) -> "Estimate":
        low, high = self.low and self.low * factor, self.high and self.high * factor
        return Estimate(self.mean * factor, low, high)

    def reciprocal(self) -> "Estimate":
        if self.low is None or self.high is None:
            return Estimate(mean=1 / self.mean)
        low = max(self.low, self.mean / MAX_RECIPROCAL)
        return Estimate(mean=1 / self.mean, low=1 / self.high, high=1 / low)


@dataclass(slots=True, unsafe_hash=True, kw_only=True)
class MetricEstimate(Estimate):
    unit: str
    higher_is_better: bool
