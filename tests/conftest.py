import os
import signal

import pytest

from harness import Pilot

# Under nohup, or in the background, these are ignored. Unlike a handler, children inherit that.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def pilot(tmp_path):
    """A user who has started nothing yet."""
    user = Pilot(tmp_path)
    yield user
    user.close()


@pytest.fixture
def started(pilot):
    """A pilot on this machine, with two workers."""
    pilot("start", "--per-node", 2, "--wait")
    return pilot


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI may skip nothing. {report.longrepr[2]}"
