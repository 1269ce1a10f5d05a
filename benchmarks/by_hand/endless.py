"""The loop without end. It prints each interval's start, end and samples."""

import sys
import time

from loop import actions

if __name__ == "__main__":
    step, wait = actions(*sys.argv[1:])
    steps = 1
    while True:
        started = time.monotonic()
        for _ in range(steps):
            step()
        wait()
        ended = time.monotonic()
        print(started, ended, steps * int(sys.argv[4]), flush=True)
        steps = max(1, round(0.25 * steps / (ended - started)))
