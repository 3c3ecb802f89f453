"""Simulated power cuts. The environment variable POWER_CUT_COUNT sets how many."""

import os

import pytest

from eventsift.encoding.errors import FormatError
from eventsift.encoding.store.local_backend import LocalBackend
from tests.support.power_cuts import DataLossError, simulate_power_cuts

DEFAULT_CUT_COUNT = 15
SCENARIO_COUNT = 5


def test_power_cuts_lose_no_commit(tmp_path):
    cut_count = int(os.environ.get("POWER_CUT_COUNT", DEFAULT_CUT_COUNT))
    counts = simulate_power_cuts(tmp_path, cut_count)
    assert (counts.total(), len(counts)) == (cut_count, SCENARIO_COUNT)


def test_power_cuts_detect_missing_sync(tmp_path, monkeypatch):
    monkeypatch.setattr(LocalBackend, "sync", lambda backend: None)
    with pytest.raises((DataLossError, FormatError)):
        simulate_power_cuts(tmp_path, DEFAULT_CUT_COUNT)
