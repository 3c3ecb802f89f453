from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from eventsift.encoding.codebook import EMBEDDING_VIEW
from eventsift.encoding.motion import MOTION_SIZE
from tests.detector.synthetic import VIEW_SIZES, FeatureGenerator, normalize_rows, split_views
from tests.support.segments import write_store
from tests.support.stores import RECIPE
from tools.benchmark_accuracy import descriptions, estimator, untrimmed
from tools.benchmark_accuracy.__main__ import SECTIONS, main
from tools.benchmark_accuracy.detection import compute_weighted_f1
from tools.benchmark_accuracy.joining import VideoJoiner
from tools.common.benchmark import Benchmark
from tools.common.features import Features

FRAME_COUNT = 2


def patch_features(corpus, monkeypatch):
    """Give each benchmark separable synthetic features, whose last row stands for a blank clip."""
    labels = corpus.labels[corpus.splits != "concepts"]
    classes = [*("abc".index(label) if label else 5 for label in labels), 6]
    views = split_views(FeatureGenerator(strength=1.5).make_videos(classes))
    ones = np.ones(len(classes))
    background = split_views(FeatureGenerator().make_negatives(20))
    features = Features(views, ones.astype(int), ones, dict.fromkeys(VIEW_SIZES, 1), background)
    monkeypatch.setattr(Benchmark, "features", features)


def parse_rows(output):
    """Return the first cell after each row's title."""
    rows = (line.split(" | ") for line in output.splitlines() if line.startswith("| "))
    return {title.removeprefix("| "): cell.removesuffix(" |") for title, cell, *_ in rows}


def test_main_prints_selected_sections(corpus, monkeypatch, capsys):
    patch_features(corpus, monkeypatch)
    texts = np.array(FeatureGenerator().directions)[:3, -VIEW_SIZES[EMBEDDING_VIEW] :]
    embeddings = dict(zip(corpus.events, normalize_rows(texts), strict=True))
    monkeypatch.setattr(Benchmark, "text_embeddings", embeddings)
    monkeypatch.setattr(descriptions, "has_text_encoder", lambda _: True)
    monkeypatch.setattr(estimator, "DATA_SETS", ["iris"])
    monkeypatch.setattr(estimator, "FOLD_COUNT", 2)
    sections = [name for name in SECTIONS if name != "untrimmed"]
    main([str(corpus.directory), *sections, "--work", str(corpus.directory), "--jobs", "1"])
    output = capsys.readouterr().out
    assert all(f"## {section}\n" in output for section in sections)
    rows = parse_rows(output)
    titles = "eventsift", "SVM on the same features", "`search`: mAP", "all labels: eventsift"
    assert all(float(rows[title]) > 70 for title in titles)  # Chance is 33.
    assert "nan" not in output
    assert (corpus.directory / "vgg16" / "reliability.svg").read_text().count("score") == 1


def test_main_rejects_directory_without_data_sets(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path), "--work", str(tmp_path)])
    assert "must contain data sets" in capsys.readouterr().err


def test_compute_weighted_f1_weights_classes_to_prevalence():
    y_true, scores = np.array([True, True, False, False]), np.array([0.9, 0.2, 0.6, 0.1])
    # At 0.5, recall is 1/2 and precision 1/10. At 0.9, they are 1/2 and 1.
    assert compute_weighted_f1(y_true, scores, scores > 0.5, 0.1) == pytest.approx((1 / 6, 2 / 3))


@pytest.fixture
def joiner(corpus, tmp_path):
    """A joiner whose cached maps have a common part for each label."""
    rng = np.random.default_rng(0)
    patterns = {label: rng.random(512) ** 8 for label in sorted(set(corpus.labels))}
    directory, times = tmp_path / "vgg16" / "frames" / tmp_path.name, range(FRAME_COUNT)
    for path, label in zip(corpus.paths, corpus.labels, strict=True):
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        np.savez(
            (directory / path).with_suffix(".npz"),
            times=times,
            duration=FRAME_COUNT,
            maps=(rng.random((FRAME_COUNT, 2, 2, 512)) ** 8 + patterns[label]).astype("f2"),
            burst_times=times,
            motion=rng.standard_normal((FRAME_COUNT, MOTION_SIZE), np.float32),
        )
    return VideoJoiner(corpus, RECIPE, directory)


def test_join_cuts_between_segment_edges(joiner):
    video = joiner.join([0, 25, 50], np.random.default_rng(0))
    assert all(seconds % 1 for seconds in video.cut_seconds[1:])
    for second, (clip, _) in enumerate(video.frames):
        position = video.clips.index(clip)
        assert video.cut_seconds[position] <= second < video.cut_seconds[position + 1]
    assert video.features.segments.end_seconds[-1] == video.cut_seconds[-1]
    assert list(video.features) == list(RECIPE.view_sizes)


def test_measure_untrimmed_videos_finds_separable_event(corpus, joiner, tmp_path, monkeypatch):
    for name, count in {
        "CLIPS_PER_VIDEO": 3,
        "TEST_VIDEO_COUNT": 10,
        "NEGATIVE_VIDEO_COUNT": 4,
    }.items():
        monkeypatch.setattr(untrimmed, name, count)
    clips = {str(Path(path)): joiner.join([row]).features for row, path in enumerate(corpus.paths)}
    write_store(tmp_path / "vgg16" / f"{tmp_path.name}.store", clips, root=f"{tmp_path}/")
    benchmark = Benchmark(replace(corpus, tasks=corpus.tasks[-1:]), "vgg16", tmp_path)
    rows = parse_rows(untrimmed.measure_untrimmed_videos([benchmark]))
    assert float(rows["labels on trimmed clips: mAP"]) > 60  # Chance is 7.
