import sys

import numpy as np
import pytest

from tests.detector.synthetic import FeatureGenerator, split_views
from tools.common.cache import ensure_cached
from tools.common.features import rotate_to_span
from tools.common.tables import format_mean, format_ratio
from tools.common.timing import Measurement, run_command


def test_get_unlabeled_set_excludes_test_clips_and_labeled_source_videos(corpus):
    for task in corpus.tasks:
        mixed, clean = (corpus.get_unlabeled_set(task, kind) for kind in ("mixed", 0))
        assert set(corpus.splits[mixed]) == {"train", "web"}
        assert not np.isin(
            corpus.source_videos[mixed], corpus.source_videos[task.labeled_rows]
        ).any()
        assert set(corpus.labels[np.setdiff1d(mixed, clean)]) == {task.event}
        assert task.event not in corpus.labels[clean]


@pytest.mark.parametrize("prevalence", [0.05, 0.3, 0.6])
def test_get_unlabeled_set_has_requested_prevalence(corpus, prevalence):
    task = corpus.tasks[0]
    labels = corpus.labels[corpus.get_unlabeled_set(task, prevalence)]
    assert np.mean(labels == task.event) == pytest.approx(prevalence, rel=0.05)


def test_rotate_to_span_preserves_inner_products_and_zero_rows():
    vlad = split_views(FeatureGenerator().make_negatives(30))["vlad"]
    vlad[7] = 0
    original, rotated = vlad.astype(float), rotate_to_span(vlad).astype(float)
    np.testing.assert_allclose(rotated @ rotated.T, original @ original.T, atol=1e-3)
    assert not rotated[7].any()


def test_format_mean_and_format_ratio_give_intervals():
    values = np.array([1.0, 3.0])
    assert format_mean(values) == "+2.0 (+1.0 to +3.0)"
    assert format_mean(values, np.zeros(9)) == "+1.0 (+0.5 to +1.5)"
    assert format_ratio(values, np.array([10, 10])) == "+20.0% (+10.0 to +30.0)"


def test_ensure_cached_discards_interrupted_write_and_reuses_complete_one(tmp_path):
    def write_and_fail(path):
        path.write_text("partial")
        raise InterruptedError

    with pytest.raises(InterruptedError):
        ensure_cached(tmp_path / "item", write_and_fail)
    ensure_cached(tmp_path / "item", lambda path: path.write_text("complete"))
    assert ensure_cached(tmp_path / "item", write_and_fail).read_text() == "complete"
    assert [path.name for path in tmp_path.iterdir()] == ["item"]


def test_extrapolate_scales_work_but_not_startup():
    assert Measurement(5, [0], metrics={"work_seconds": 2}).extrapolate(10).seconds == 23


def test_run_command_includes_memory_of_child_processes():
    child = "import time; buffer = b'x' * 200_000_000; time.sleep(2)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    assert run_command(sys.executable, "-c", parent).peak_bytes > 200e6


def test_run_command_raises_on_failure():
    with pytest.raises(RuntimeError, match="status 3"):
        run_command(sys.executable, "-c", "raise SystemExit(3)")
