from dataclasses import replace

import numpy as np
import pytest

from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video.decode_plan import (
    compute_interval_edges,
    count_decoded_packets,
    plan_decoding,
)
from eventsift.extraction.video.timeline import Timeline

SMALL, HD = 320 * 240, 1920 * 1080
SEEDS = range(150)


def make_timeline(seconds, fps=30, gop_seconds=8):
    times = np.arange(round(seconds * fps)) / fps
    return Timeline(times, np.arange(0, len(times), round(gop_seconds * fps)), seconds)


def make_random_case(seed):
    """Return a timeline with a variable rate, B-frames and GOPs, a sampling and a frame size."""
    rng = np.random.default_rng(seed)
    count = int(10 ** rng.uniform(0, 4))
    steps = rng.uniform(0.5, 1.5, count) / rng.choice([10, 24, 60])
    times = steps.cumsum() - steps
    keyframe_indices = np.union1d(0, rng.integers(count, size=count // rng.choice([10, 60, 300])))
    for start in range(1, count - 3, 4):
        if not np.isin(range(start, start + 4), keyframe_indices).any():
            times[start : start + 4] = np.roll(times[start : start + 4], 1)
    duration = steps.sum()
    start, end = np.sort(rng.uniform(0, duration, 2)) if rng.random() < 0.3 else (None, None)
    max_frames = [1, 7, 40, 120, None][rng.integers(5)]
    sampling = Sampling(rng.choice([0.1, 0.5, 1, 3]), max_frames, start, end)
    return Timeline(times, keyframe_indices, duration), sampling, int(rng.choice([SMALL, HD]))


def list_requests(gops):
    return [request for gop in gops for request in gop.frames]


def list_seconds(gops):
    return np.array([request.seconds for request in list_requests(gops)])


@pytest.mark.parametrize("seed", SEEDS)
def test_plan_decoding_is_ordered_and_bounds_count_and_gaps(seed):
    timeline, sampling, pixels = make_random_case(seed)
    edges = compute_interval_edges(timeline.duration_seconds, sampling)
    seconds = list_seconds(plan_decoding(timeline, sampling, frame_pixels=pixels))
    assert 1 <= len(seconds) <= min(len(edges) - 1, sampling.max_frames or np.inf)
    assert edges[0] - 1e-6 <= seconds[0] and seconds[-1] < edges[-1]
    assert (np.diff(seconds) > 0).all()
    assert np.diff([edges[0], *seconds, edges[-1]]).max() <= 2.5 * (edges[1] - edges[0]) + 1e-6


@pytest.mark.parametrize("seed", SEEDS)
def test_plan_decoding_exact_matches_brute_force(seed):
    timeline, sampling, pixels = make_random_case(seed)
    edges = compute_interval_edges(timeline.duration_seconds, sampling)
    interval_indices = np.digitize(timeline.seconds + 1e-6, edges)
    expected = [
        timeline.seconds[interval_indices == index].min()
        for index in range(1, len(edges))
        if index in interval_indices
    ]
    seconds = list_seconds(
        plan_decoding(timeline, replace(sampling, exact=True), frame_pixels=pixels)
    )
    assert seconds.tolist() == (expected or [edges[0]])


@pytest.mark.parametrize("seed", SEEDS)
def test_plan_decoding_uses_preceding_keyframe(seed):
    timeline, sampling, pixels = make_random_case(seed)
    gops = plan_decoding(timeline, sampling, frame_pixels=pixels)
    for gop in gops:
        assert all(
            gop.keyframe_index
            == timeline.keyframe_indices[timeline.keyframe_indices <= request.packet_index][-1]
            for request in gop.frames
        )


def test_plan_decoding_is_exact_for_small_frames():
    gops = plan_decoding(make_timeline(60, fps=15, gop_seconds=3.4), Sampling(), frame_pixels=SMALL)
    assert list_seconds(gops).tolist() == list(range(60))


def test_plan_decoding_prefers_keyframes_in_short_hd_video():
    gops = plan_decoding(make_timeline(8, gop_seconds=2.5), Sampling(), frame_pixels=HD)
    assert list_seconds(gops).tolist() == [0, 1, 2.5, 3, 4, 5, 6, 7.5]


def test_plan_decoding_decodes_only_keyframes_with_short_gops():
    assert (
        count_decoded_packets(
            plan_decoding(make_timeline(100, gop_seconds=2), Sampling(), frame_pixels=HD)
        )
        == 50
    )


def test_plan_decoding_skips_tails_of_long_gops():
    timeline = make_timeline(240, gop_seconds=8)
    seconds = list_seconds(plan_decoding(timeline, Sampling(max_frames=120), frame_pixels=HD))
    assert seconds[:4].tolist() == [0, 3, 8, 11]


@pytest.mark.parametrize(("seconds", "frames"), [(59, 59), (60, 30)])
def test_plan_decoding_subsamples_from_60_intervals(seconds, frames):
    gops = plan_decoding(make_timeline(seconds, gop_seconds=2), Sampling(), frame_pixels=HD)
    assert len(list_requests(gops)) == frames


@pytest.mark.parametrize(
    ("sampling", "frame_count"),
    [
        (Sampling(max_frames=None), 120),
        (Sampling(max_frames=None, start_seconds=0.0), 240),
        (Sampling(max_frames=None, exact=True), 240),
        (Sampling(fps=0.5, max_frames=None), 120),
    ],
)
def test_plan_decoding_subsamples_only_default_uncapped_sampling(sampling, frame_count):
    gop_seconds = 2 / sampling.fps
    gops = plan_decoding(make_timeline(240, gop_seconds=gop_seconds), sampling, frame_pixels=HD)
    assert len(list_requests(gops)) == frame_count


@pytest.mark.parametrize("seed", range(20))
def test_plan_decoding_uncapped_leaves_no_gap_above_4_seconds(seed):
    rng = np.random.default_rng(seed)
    steps = np.where(rng.random(5000) < 0.02, rng.uniform(0.5, 6, 5000), 1 / 30)
    keyframe_indices = np.union1d(0, rng.integers(5000, size=rng.choice([3, 30, 300])))
    timeline = Timeline(steps.cumsum() - steps, keyframe_indices, steps.sum())
    seconds = list_seconds(plan_decoding(timeline, Sampling(max_frames=None), frame_pixels=HD))
    assert np.diff([0, *seconds, steps.sum()]).max() <= 4


@pytest.mark.parametrize("seconds", [8, 90, 120])
def test_plan_decoding_uncapped_equals_capped_up_to_120_seconds(seconds):
    capped, uncapped = (
        plan_decoding(make_timeline(seconds), Sampling(max_frames=limit), frame_pixels=HD)
        for limit in (120, None)
    )
    assert capped == uncapped


def test_plan_decoding_repeats_held_frame():
    timeline = Timeline(np.array([0, 0.5, 4.2, 5]), np.array([0]), 5.5)
    requests = list_requests(plan_decoding(timeline, Sampling(), frame_pixels=SMALL))
    assert [request[:2] for request in requests] == [
        (0, 0),
        (1, 1),
        (1, 2),
        (1, 3),
        (2, 4.2),
        (3, 5),
    ]


def test_plan_decoding_selects_frames_once_above_video_rate():
    gops = plan_decoding(make_timeline(2, fps=10), Sampling(fps=50), frame_pixels=SMALL)
    assert [request.packet_index for request in list_requests(gops)] == list(range(20))


def test_plan_decoding_rejects_start_after_end_of_video():
    with pytest.raises(UnreadableVideoError, match=r"ends at 8 s, before .* 9 s"):
        plan_decoding(make_timeline(8), Sampling(start_seconds=9), frame_pixels=SMALL)


def test_plan_decoding_rejects_excessive_work():
    with pytest.raises(UnreadableVideoError, match="more than 10,000,000 frames"):
        plan_decoding(make_timeline(8), Sampling(fps=1e300, max_frames=None), frame_pixels=SMALL)
    with pytest.raises(UnreadableVideoError, match=r"pixels; the limit is 1e\+13.*max_frames"):
        plan_decoding(
            make_timeline(36_000, gop_seconds=36_000), Sampling(), frame_pixels=8192 * 4320
        )


def test_plan_decoding_accepts_ten_hours_of_8k_with_max_frames():
    timeline = make_timeline(36_000, gop_seconds=10)
    gops = plan_decoding(timeline, Sampling(max_frames=120), frame_pixels=8192 * 4320)
    assert count_decoded_packets(gops) == 120


@pytest.mark.parametrize(
    ("seconds", "max_frames", "expected"),
    [(2, None, np.arange(9) / 4), (2, 4, np.arange(5) / 2), (9.5, None, [*range(10), 9.5])],
)
def test_min_frames_subdivides_only_short_range(seconds, max_frames, expected):
    edges = compute_interval_edges(seconds, Sampling(max_frames=max_frames, min_frames=8))
    np.testing.assert_allclose(edges, expected)
