"""When a long load counts as degraded."""

import random

import pytest

from orchestrator.analysis.sustained import judged
from orchestrator.records.acceptance import Moment


def timeline(speeds):
    draw = random.Random(0)
    blank = {"clock_mhz": None, "temperature_c": None}
    noisy = (speed * draw.gauss(1, 0.005) for speed in speeds)
    return [Moment(seconds=at, throughput=speed, **blank) for at, speed in enumerate(noisy)]


@pytest.mark.parametrize(
    ("speed", "is_fading"),
    [
        (lambda at: 100 - 3 * (at > 3), False),
        (lambda at: 100 - at / 5, True),
        (lambda at: 100 if at < 3 else 80, True),
        (lambda at: 100 if at < 57 else 20, True),
        (lambda at: 40 if 15 < at < 45 else 100, True),
    ],
    ids=["warms", "sinks", "early", "late", "middle"],
)
def test_a_drop_anywhere_in_a_sustained_run_is_fading(speed, is_fading):
    assert judged(timeline(map(speed, range(60))), 0.05).is_fading == is_fading


@pytest.mark.parametrize("count", [8, 25, 60])
@pytest.mark.parametrize("paused", [0, 1, 2])
@pytest.mark.parametrize("during", [2, 30, 66])
def test_an_early_pause_does_not_hide_a_fade(count, paused, during):
    speeds = [100] * (count // 2) + [68] * (count // 2)
    speeds[paused] = during
    found = judged(timeline(speeds), 0.05)
    assert found.is_fading
    assert found.change == pytest.approx(-0.32, abs=0.015)


@pytest.mark.parametrize(
    "speeds",
    [
        [100] * 10 + [70] * 45 + [107] + [70] * 4,
        [100] * 5 + [68] * 40 + [107] * 15,
        [100] * 3 + [68] * 8 + [107] * 49,
        [20] + [100] * 9 + [70] * 45 + [107] * 5,
    ],
)
def test_a_faster_stretch_later_on_does_not_hide_a_fade(speeds):
    assert judged(timeline(speeds), 0.05).worst < -0.27


def test_an_early_pause_alone_is_no_fade():
    assert not judged(timeline([10] + [100] * 59), 0.05).is_fading
