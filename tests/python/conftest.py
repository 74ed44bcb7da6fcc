import os

import pytest


@pytest.fixture
def here(pilot, monkeypatch):
    """This process is the user, who has started nothing yet."""
    for name in [name for name in os.environ if not name.startswith("PYTEST")]:
        monkeypatch.delenv(name)
    for name, value in pilot.env.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(pilot.home)
    return pilot


@pytest.fixture
def running(here):
    here("start", "--per-node", 2, "--wait")
    return here
