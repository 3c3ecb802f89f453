import time

from eventsift import progress


def test_monitor_logs_plain_lines_with_rate_and_remaining_time(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.01)
    with progress.Monitor(progress=True).track("Extracting", "videos") as update_progress:
        time.sleep(0.02)
        update_progress(1, 4, "8 frames")
    log = capsys.readouterr().err
    assert "\r" not in log
    assert log.startswith("Extracting: 1/4 [")
    assert all(part in log for part in (" left, ", " videos/s", "8 frames"))


def test_monitor_is_silent_for_short_stage(capsys):
    with progress.Monitor(progress=True).track("Extracting", "videos") as update_progress:
        update_progress(1, 1)
    assert capsys.readouterr().err == ""
