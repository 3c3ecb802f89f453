"""A synthetic MED collection, with hand-computed metrics."""

import csv
import math

import numpy as np
import pytest

import eventsift
from eventsift import InputError
from eventsift.formats import trecvid_output
from eventsift.labels.matching import match_labels
from eventsift.labels.reading import read_labels
from eventsift.sources.discovery import find_videos
from tests.support.commands import run_command
from tests.support.stores import make_synthetic_store

JUDGEMENT = "ClipID,EventID,INSTANCE_TYPE"
CLIPS = [f"{n:06}" for n in range(1, 11)]
POSITIVES = {"E006": {1, 3, 6}, "E007": {2, 9}}
SCORES = {
    "E006": [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0],
    "E007": [0.1, 0.9, 0.1, 0.1, 0.5, 0.1, 0.1, 0.1, 0.5, 0.1],
}


def write_table(path, *lines):
    """Write `lines` with every field quoted, as NIST does."""
    with path.open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(line.split(",") for line in lines)
    return path


def write_clip_md(path, clips):
    rows = (f"{clip},HVC{clip}.mp4,h264,0,9.5" for clip in clips)
    return write_table(path, "ClipID,MEDIA_FILE,CODEC,MD5SUM,DURATION", *rows)


def write_event_db(directory):
    rows = "E006,Birthday_party", "E007,Changing_a_vehicle_tire", "NULL,NULL"
    return write_table(directory / "EventDB.csv", "EventID,EventName", *rows)


def write_ref(directory, *more):
    rows = (f"{c}.{e},{'ny'[int(c) in members]}" for e, members in POSITIVES.items() for c in CLIPS)
    return write_table(directory / "Ref.csv", "TrialID,Targ", *rows, *more)


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def detection_path(tmp_path):
    """Write the output files of another detector."""
    write_table(tmp_path / "x.threshold.csv", "EventID,DetectionThreshold", "E006,0.6", "E007,0.7")
    rows = (
        f"{c}.{e},{s}" for e, members in SCORES.items() for c, s in zip(CLIPS, members, strict=True)
    )
    return write_table(tmp_path / "x.detection.csv", "TrialID,Score", *rows)


@pytest.fixture(scope="module")
def med_directory(tmp_path_factory):
    """A store of the event kits, the background and the test set, and a model of the first two."""
    directory = tmp_path_factory.mktemp("med")
    kit = {f"0001{t}{n}": t for t in range(2) for n in range(4)}
    background = [f"00020{n}" for n in range(8)]
    topics = kit | dict.fromkeys([*background, *CLIPS])
    for topic, members in enumerate(POSITIVES.values()):
        topics |= {f"{n:06}": topic for n in members}
    make_synthetic_store(directory / "store", {f"video/HVC{c}.mp4": t for c, t in topics.items()})
    judgments = write_table(
        directory / "J.csv", JUDGEMENT, *(f"{c},E00{6 + t},positive" for c, t in kit.items())
    )
    clip_lists = [
        write_clip_md(directory / "kit.csv", kit),
        write_clip_md(directory / "bg.csv", background),
    ]
    write_clip_md(directory / "test.csv", CLIPS)
    eventsift.train(
        [directory / "store", *clip_lists],
        labels=[judgments, clip_lists[1]],
        events=write_event_db(directory),
        out=directory / "model",
    )
    return directory


def score(med_directory, out, **options):
    sources = [med_directory / "store", med_directory / "test.csv"]
    return eventsift.score(med_directory / "model", sources, out=out, format="trecvid", **options)


def test_evaluate_matches_hand_computed_metrics(detection_path, tmp_path):
    result = eventsift.evaluate(
        detection_path, labels=write_ref(tmp_path), events=write_event_db(tmp_path)
    )
    party, tire = ((e.average_precision, e.ndc, e.r0) for e in result.events)
    # Positives at ranks 1, 3 and 6. Clips 1 to 3 are above 0.6: 2 hits, and 1 of 7 negatives.
    assert party == pytest.approx(((1 + 2 / 3 + 3 / 6) / 3, 1 / 3 + 12.4875 / 7, 2 / 3 - 3.75))
    # Clip 9 ties with the negative clip 5, and so has rank 3. Only clip 2 is above 0.7.
    assert tire == pytest.approx(((1 + 2 / 3) / 2, 1 / 2, 1 / 2 - 1.25))
    means = result.mean_average_precision, result.mean_ndc, result.mean_r0
    assert means == pytest.approx((0.777778, 1.308631, -1.916667), abs=1e-6)
    assert result.events[0].description == "Birthday party"


def test_evaluate_command_prints_ndc_and_r0(detection_path, tmp_path):
    process = run_command(
        "evaluate",
        detection_path,
        "--labels",
        write_ref(tmp_path),
        "--events",
        write_event_db(tmp_path),
    )
    assert "E006 Birthday party 72.2 66.7 66.7 2.117 -3.083 3 3" in " ".join(process.stdout.split())


def test_evaluate_prefers_rank_threshold(tmp_path):
    rows = (f"{clip}.E006,{1 - n / 10},{n + 1}" for n, clip in enumerate(CLIPS))
    detection_path = write_table(tmp_path / "run.csv", "TrialID,Score,Rank", *rows)
    thresholds = write_table(
        tmp_path / "t.csv", "EventID,DetectionThreshold,RankThreshold", "E006,0.1,3"
    )
    (party,) = eventsift.evaluate(
        detection_path, labels=write_ref(tmp_path), thresholds=thresholds
    ).events
    assert party.detected == 2


def test_evaluate_without_thresholds_measures_only_ap(detection_path, tmp_path, caplog):
    (tmp_path / "x.threshold.csv").unlink()
    party, _ = eventsift.evaluate(detection_path, labels=write_ref(tmp_path)).events
    assert party.average_precision == pytest.approx(13 / 18)
    assert all(map(math.isnan, (party.precision, party.recall, party.ndc, party.r0)))
    assert "only AP" in caplog.text


def test_evaluate_counts_unscored_trials_as_misses(detection_path, tmp_path):
    more = "000011.E006,y", "000012.E006,n", "000001.E008,y"
    result = eventsift.evaluate(detection_path, labels=write_ref(tmp_path, *more))
    party = result.events[0]
    assert (party.average_precision, party.ndc) == pytest.approx((13 / 24, 1 / 2 + 12.4875 / 7))
    assert result.unscored_events == ["E008"]
    assert [label[-7:-1] for label in result.unmatched_labels] == ["000011", "000012"]


def test_evaluate_resolves_file_names_and_descriptions(detection_path, tmp_path):
    rows = "v/HVC000002.mp4,birthday party", "1,background"
    labels = write_table(tmp_path / "labels.csv", "video,event", *rows)
    result = eventsift.evaluate(detection_path, labels=labels, events=write_event_db(tmp_path))
    assert result.mean_average_precision == 0.5


def test_read_labels_handles_each_instance_type(tmp_path, caplog):
    rows = ["01,E1,positive", "01,NULL,", "02,E1,near_miss", "03,E1,miss", "04,E1,related"]
    judgments = write_table(tmp_path / "j.csv", JUDGEMENT, *rows, "05,E1,not_sure", "06,NULL,NULL")
    clips = write_table(tmp_path / "c.csv", "ClipID,MEDIA_FILE", "1,odd.avi", "05,HVC05.mp4", "07,")
    assert [(x.video, x.event, x.positive) for x in read_labels([judgments, clips])] == [
        ("odd.avi", "E1", True),
        ("02", "E1", False),
        ("03", "E1", False),
        ("06", None, False),
        ("07", None, False),
    ]
    assert "give no label: 2" in caplog.text
    assert "taken as background: 1" in caplog.text


@pytest.mark.parametrize("clip", ["000123", "123"])
@pytest.mark.parametrize("video", ["/v/HVC000123.mp4", "/v/000123.mkv", "HVC000123", "000123"])
def test_match_labels_finds_clip_id(tmp_path, clip, video):
    labels = read_labels(write_table(tmp_path / "j.csv", JUDGEMENT, f"{clip},E1,positive"))
    assert match_labels(labels, ["/v/HVC100123.mp4", video]).labels[0][0] == 1


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ((JUDGEMENT, "1,E1,maybe"), 'row 2: INSTANCE_TYPE is "maybe"'),
        ((JUDGEMENT, "1,NULL,positive"), "needs an EventID"),
        (("ClipID,EventID", "1,E1"), "no column named INSTANCE_TYPE"),
        (("TrialID,Targ", "1.23E+08,y"), "spreadsheet"),
        (("TrialID,Targ", "clip,y"), "not of the form"),
        (("TrialID,Targ",), "no rows"),
        (("EventID,EventName", "E1,Parade"), "with --events"),
        (("TrialID,ClipID,EventID", "1.E1,1,E1"), "Pass the Ref file"),
    ],
)
def test_read_labels_rejects_invalid_table(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read_labels(write_table(tmp_path / "t.csv", *lines))


def test_evaluate_rejects_missing_threshold(detection_path, tmp_path):
    write_table(tmp_path / "x.threshold.csv", "EventID,DetectionThreshold", "E006,0.6")
    with pytest.raises(InputError, match='no row for the event "E007"'):
        eventsift.evaluate(detection_path, labels=write_ref(tmp_path))


def test_find_videos_selects_listed_clips(med_directory, tmp_path, caplog):
    clips = write_clip_md(tmp_path / "c.csv", ["000002", "999999"])
    (video,) = find_videos([clips, med_directory / "store"])
    assert video.name.endswith("HVC000002.mp4")
    assert '"999999"' in caplog.text
    with pytest.raises(InputError, match="No other source has a clip"):
        find_videos(clips)


def test_trecvid_end_to_end(med_directory, tmp_path):
    party, _ = eventsift.info(med_directory / "model").events
    assert (party.event, party.description) == ("E006", "Birthday party")
    assert (party.positives, party.negatives, party.unlabeled) == (4, 8, 0)
    scores = score(med_directory, tmp_path / "run.detection.csv")
    trials, thresholds = (read_rows(tmp_path / f"run.{k}.csv") for k in ("detection", "threshold"))
    for threshold, members in zip(thresholds, (trials[:10], trials[10:]), strict=True):
        expected = scores.ranked(threshold["EventID"])
        assert [(t["TrialID"], float(t["Score"]), int(t["Rank"])) for t in members] == [
            (f"{row.video[-10:-4]}.{row.event}", row.score, rank)
            for rank, row in enumerate(expected, 1)
        ]
        detected = [row.detected for row in expected]
        assert [
            float(t["Score"]) > float(threshold["DetectionThreshold"]) for t in members
        ] == detected
        assert [int(t["Rank"]) < int(threshold["RankThreshold"]) for t in members] == detected
        assert 0 < float(threshold["DetectionTPT"]) < 1
    result = eventsift.evaluate(tmp_path / "run.detection.csv", labels=write_ref(tmp_path))
    assert result.mean_average_precision == 1
    assert result == eventsift.evaluate(scores, labels=write_ref(tmp_path))


def test_score_maps_event_ids_and_rejects_duplicate_clips(tmp_path):
    names = ["birthday party/1.mp4", "background/2.mp4", "background/3.mp4"]
    np.savez(tmp_path / "a.npz", video=names, features=np.eye(3))
    np.savez(tmp_path / "b.npz", video=["x/1.mp4", "y/1.mp4", "z.mp4"], features=np.eye(3))
    eventsift.train(tmp_path / "a.npz", out=tmp_path / "m")
    options = {"out": tmp_path / "d.csv", "format": "trecvid", "events": write_event_db(tmp_path)}
    eventsift.score(tmp_path / "m", tmp_path / "a.npz", **options)
    assert read_rows(tmp_path / "d.csv")[0]["TrialID"] == "1.E006"
    with pytest.raises(InputError, match='both be the clip "1"'):
        eventsift.score(tmp_path / "m", tmp_path / "b.npz", **options)


def test_score_replaces_only_own_output(med_directory, detection_path, tmp_path):
    out, thresholds = tmp_path / "d.csv", tmp_path / "d.threshold.csv"
    score(med_directory, out)
    score(med_directory, out)
    thresholds.write_text(thresholds.read_text().replace('"0"\n', '"31.5"\n'))
    (tmp_path / "copy.csv").write_bytes(out.read_bytes())
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for existing in (out, detection_path, tmp_path / "copy.csv"):
        with pytest.raises(InputError, match="exists and is not"):
            score(med_directory, existing)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files


def test_score_keeps_previous_files_on_write_error(med_directory, tmp_path, monkeypatch):
    score(med_directory, tmp_path / "d.csv")
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def raise_disk_full(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(trecvid_output, "write_csv", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        score(med_directory, tmp_path / "d.csv")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files


def test_evaluate_resolves_opaque_trial_ids(tmp_path):
    index = write_table(
        tmp_path / "index.csv", "TrialID,EventID,ClipID", *(f"TID-{n},Red,C{n}" for n in range(3))
    )
    reference = write_table(tmp_path / "ref.csv", "TrialID,Targ", "TID-0,n", "TID-1,y", "TID-2,n")
    path = write_table(tmp_path / "d.csv", "TrialID,Score", "TID-0,0.9", "TID-1,0.5", "TID-2,0.1")
    (result,) = eventsift.evaluate(path, labels=[reference, index]).events
    assert (result.event, result.average_precision) == ("Red", 0.5)
    with pytest.raises(InputError, match="Add the TrialIndex"):
        eventsift.evaluate(path, labels=reference)


@pytest.mark.parametrize(
    "lines",
    [("TrialID,Score,Rank", "1.E1,0.1,1", "2.E1,0.9,2"), ("TrialID,Rank", "1.E1,1", "2.E1,2")],
)
def test_evaluate_orders_by_rank(tmp_path, lines):
    reference = write_table(tmp_path / "ref.csv", "TrialID,Targ", "1.E1,y", "2.E1,n")
    result = eventsift.evaluate(write_table(tmp_path / "d.csv", *lines), labels=reference)
    assert result.mean_average_precision == 1
