"""Finds processes, and waits for them."""

import contextlib
import time

import psutil


def kill_leftovers():
    """A run that a failed test left would hold its locks against the tests after it."""
    for process in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if {"submit", "resume"} & set(process.cmdline()):
                process.kill()
                process.wait()


def node_actor(run):
    """Some of a run's processes have ended, and have no command line."""
    for process in psutil.Process(run.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if "".join(process.cmdline()).startswith("ray::NodeActor"):
                return process
    raise AssertionError("the run has no actor")


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.1)
    return value


def assert_gone(processes, seconds=10):
    deadline = time.monotonic() + seconds
    while alive(processes) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not [process.cmdline()[:3] for process in alive(processes)]


def alive(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if runs(process)]
