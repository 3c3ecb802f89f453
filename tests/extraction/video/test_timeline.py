import numpy as np
import pytest

from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.video.timeline import build_timeline

HIDDEN = -np.inf


def make_timeline(
    pts, *, dts=None, keyframe_indices=(0,), last_frame_seconds=0.0, allows_discontinuities=False
):
    pts = np.array(pts, float)
    return build_timeline(
        pts,
        np.full(len(pts), np.nan) if dts is None else np.array(dts, float),
        np.isin(np.arange(len(pts)), keyframe_indices),
        np.ones(len(pts), bool),
        last_frame_seconds=last_frame_seconds,
        frame_seconds=0.5,
        allows_discontinuities=allows_discontinuities,
    )


@pytest.mark.parametrize("pts", [[None] * 4, [7] * 4, [-3, None, -2, None], [None, 9, 9.5, 10]])
def test_build_timeline_extrapolates_missing_or_constant_pts(pts):
    assert make_timeline(pts).seconds.tolist() == [0, 0.5, 1, 1.5]


def test_build_timeline_falls_back_to_dts():
    assert make_timeline([3, None, 7], dts=[1, 4, 5]).seconds.tolist() == [0, 3, 4]


def test_build_timeline_hides_frames_of_missing_gop():
    result = make_timeline([0, 1, 4, 2, 3, 5], keyframe_indices=[2])
    assert result.seconds.tolist() == [HIDDEN, HIDDEN, 0, HIDDEN, HIDDEN, 1]


def test_build_timeline_removes_gaps_only_if_allowed_or_over_limit():
    assert make_timeline([0, 1, 2, 1e9]).duration_seconds == 4
    assert make_timeline([0, 1, 2, 500, 501], allows_discontinuities=True).duration_seconds == 5
    assert make_timeline([0, 1, 2, 500, 501]).duration_seconds == 502


def test_build_timeline_continues_after_clock_reset():
    assert make_timeline([0, 2, 1, 0, 2, 1], keyframe_indices=[0, 3]).seconds.tolist() == [
        0,
        2,
        1,
        3,
        5,
        4,
    ]


@pytest.mark.parametrize("outlier", [-1e6, 1e6])
def test_build_timeline_drops_only_outlier_timestamp(outlier):
    pts = np.arange(100.0)
    pts[40] = outlier
    result = make_timeline(pts, keyframe_indices=[0, 50])
    assert result.duration_seconds == 100
    assert np.flatnonzero(result.seconds != np.arange(100)).tolist() == [40]


def test_build_timeline_keeps_long_gap_between_b_frames():
    pts = [0, 1, 2, 60, 3, 4, *range(61, 100)]
    assert make_timeline(pts).seconds.tolist() == pts


def test_build_timeline_caps_duration_of_last_frame():
    assert make_timeline([0, 0.5, 1], last_frame_seconds=9999).duration_seconds == 2


def test_build_timeline_rejects_excessive_duration():
    with pytest.raises(UnreadableVideoError, match="the limit is 100"):
        make_timeline(np.arange(101) * 3600)
