"""The names that the documentation of release 0.1.0 gave: functions, fields and JSON keys."""

import inspect
import json
import subprocess
import sys

import numpy as np
import pytest

import eventsift

RUNTIME = "weights device precision workers progress"
PARAMETERS = {
    "extract": f"sources out backbone fps max_frames exact codebook engine address retry {RUNTIME}",
    "train": "sources out labels unlabeled concepts events rule gamma p q labelled_share "
    f"prevalence store backbone fps max_frames codebook {RUNTIME}",
    "score": "model sources out format events window report labels store fps max_frames engine "
    f"address {RUNTIME}",
    "evaluate": "scores labels events thresholds",
    "search": f"store text like top out event {RUNTIME}",
    "codebook": f"sources out backbone {RUNTIME}",
    "export": "store out progress",
    "merge": "stores out progress",
    "compress": "stores out progress",
    "prune": "store missing_folders",
    "info": "path",
    "demo": "out progress",
    "RobustDictionaryClassifier": "rule gamma p q labelled_share atoms minus_one",
}
ERRORS = {
    "InputError": ValueError,
    "FormatError": ValueError,
    "CodebookError": ValueError,
    "TrainingError": ValueError,
    "NoVideosError": RuntimeError,
    "NetworkError": Exception,
}
EXTRACTION_FIELDS = "store videos computed reused frames failed partial"
EVENT_FIELDS = (
    "event description description_trust positives negatives implied_negatives unlabeled "
    "threshold expected_ap gamma pool_used concepts helpful outliers suspects"
)
EVALUATION_FIELDS = (
    "events mean_average_precision mean_ndc mean_r0 labelled_videos unlabeled_videos "
    "unscored_events unmatched_labels"
)
EVENT_EVALUATION_FIELDS = (
    "event average_precision precision recall positives negatives detected unscored_positives "
    "ndc r0 description"
)
STORE_INFO_FIELDS = (
    "kind recipe sampling videos stretches frames duration_seconds precisions compressed failed "
    "partial"
)


def assert_has_fields(result, names):
    is_present = result.__contains__ if isinstance(result, dict) else lambda n: hasattr(result, n)
    assert [name for name in names.split() if not is_present(name)] == []


def run_json(*arguments):
    command = [sys.executable, "-m", "eventsift", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def write_labels(release):
    path = release / "labels.csv"
    path.write_text("video,event\nchecks/0.mp4,checks\nstripes/1.mp4,stripes\n")
    return path


@pytest.mark.parametrize("name", PARAMETERS)
def test_function_keeps_parameters(name):
    assert_has_fields(
        dict(inspect.signature(getattr(eventsift, name)).parameters), PARAMETERS[name]
    )


@pytest.mark.parametrize("name", ERRORS)
def test_error_keeps_base_class(name):
    assert issubclass(getattr(eventsift, name), ERRORS[name])


def test_results_keep_fields(release):
    store, model = release / "videos.store", release / "new.model"
    merged = eventsift.merge(store, out=release / "merged.store", progress=False)
    assert_has_fields(merged, EXTRACTION_FIELDS)
    assert_has_fields(merged.failed[0], "video cause")

    training = eventsift.train(store, out=model, progress=False)
    assert training.model == model
    assert_has_fields(training, "failed")
    assert_has_fields(training.events[0], EVENT_FIELDS)

    scores = eventsift.score(training.model, store, progress=False)
    assert_has_fields(scores, "videos events values detected failed stretches")
    assert_has_fields(scores.ranked("checks", top=1)[0], "video event score detected")

    evaluation = eventsift.evaluate(scores, labels=write_labels(release))
    assert_has_fields(evaluation, EVALUATION_FIELDS)
    assert_has_fields(evaluation.events[0], EVENT_EVALUATION_FIELDS)

    matches = eventsift.search(store, like=scores.videos[0], progress=False).matches
    assert_has_fields(matches[0], "video similarity")
    assert_has_fields(eventsift.info(store), STORE_INFO_FIELDS)
    assert eventsift.prune(release / "merged.store", missing_folders=True) == sorted(
        [*scores.videos, scores.failed[0].video]
    )


def test_score_window_keeps_fields(release):
    video, output = release / "videos/checks/0.mp4", release / "windows.csv"
    scores = eventsift.score(release / "centred.model", video, window=2, out=output, progress=False)
    best = scores.stretches[0]
    assert_has_fields(best, "video event score detected start_seconds end_seconds peak_seconds")
    assert (best.event, best.detected, best.start_seconds) == ("checks", True, 0)
    assert output.read_text().startswith("video,event,score,detected,start_seconds,end_seconds\n")


def test_export_keeps_arrays(release):
    path = eventsift.export(release / "videos.store", out=release / "a.npz", progress=False)
    with np.load(path) as arrays:
        assert arrays["features"].shape == (7, 65536)
        assert arrays["features"].dtype == np.float32
        assert [len(arrays[name]) for name in ("video", "covariance", "peaks")] == [7, 7, 7]


def test_json_keeps_keys(release):
    store, scores = release / "videos.store", release / "scores.csv"
    assert_has_fields(run_json("extract", store, "--out", release / "new"), EXTRACTION_FIELDS)
    assert_has_fields(run_json("info", store), STORE_INFO_FIELDS)

    training = run_json("train", store, "--out", release / "new.model")
    assert training["model"] == str(release / "new.model")
    assert_has_fields(training, "failed")
    assert_has_fields(training["events"][0], EVENT_FIELDS)

    videos = eventsift.score(training["model"], store, out=scores, progress=False).videos
    assert scores.read_text().startswith("video,event,score,detected\n")
    evaluation = run_json("evaluate", scores, "--labels", write_labels(release))
    assert_has_fields(evaluation, EVALUATION_FIELDS)
    assert_has_fields(evaluation["events"][0], EVENT_EVALUATION_FIELDS)

    search = run_json("search", store, "--like", videos[0])
    assert_has_fields(search, "videos")
    assert_has_fields(search["matches"][0], "video similarity")
