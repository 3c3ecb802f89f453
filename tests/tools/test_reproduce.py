import csv
from xml.etree import ElementTree

import numpy as np
import pytest

import eventsift
from eventsift import InputError
from eventsift.detector.config import ConceptConfig, DetectorConfig, SelectionConfig
from eventsift.encoding.store.reader import Store
from eventsift.encoding.store.writer import open_writer
from eventsift.formats.directories import list_video_files
from tests.support.clips import draw_frame, write_clip
from tests.support.stores import RECIPE, make_random_views, make_synthetic_store
from tools.common.methods import run_task
from tools.comparison.svm import SVM
from tools.reproduce import segments, solvers
from tools.reproduce.__main__ import main
from tools.reproduce.inputs import Inputs
from tools.reproduce.kernel_cache import KernelCache
from tools.reproduce.med import read_med
from tools.reproduce.runner import Runner
from tools.reproduce.solvers import BaselineSolver, DetectorSolver

EVENTS = ("E006", "E007")
# Clip ids, and the index of the event that each shows.
KITS = {f"00{e}{n}": e for e in (0, 1) for n in range(3)}
BACKGROUND = [f"010{n}" for n in range(6)]
NEAR_MISS, UNUSED = "0200", "0300"
TEST = {f"04{n:02}": [0, 1, None, None][n % 4] for n in range(8)}


def write_table(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header.split(","), *rows])


def write_reference(path, test):
    trials = [(f"{c}.{e}", "ny"[test[c] == n]) for c in test for n, e in enumerate(EVENTS)]
    write_table(path, "TrialID,Targ", trials)


@pytest.fixture
def med(tmp_path, monkeypatch):
    """A tree of empty clips, a store of their vectors, and synthetic segments."""
    tree = tmp_path / "med"
    clip_events = KITS | dict.fromkeys([*BACKGROUND, NEAR_MISS, UNUSED]) | TEST
    classes = {
        f"LDC{int(clip) % 2}/video/HVC{clip}.mp4": group_id
        for clip, group_id in clip_events.items()
    }
    classes |= {f"web/{n}.mp4": None for n in range(4)}
    classes |= {f"concepts/{group_id}/{n}.mp4": group_id for group_id in (2, 3) for n in range(2)}
    for name in classes:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).touch()
    make_synthetic_store(tmp_path / "all.store", classes, root=f"{tree}/")
    background_rows = [(clip, f"HVC{clip}.mp4") for clip in BACKGROUND]
    write_table(tree / "doc/EVENTS-BG_20130405_ClipMD.csv", "ClipID,MEDIA_FILE", background_rows)
    for name, count in [("10Ex", 1), ("100Ex", 3)]:
        kit = [(c, EVENTS[e], "positive") for c, e in KITS.items() if int(c[-1]) < count]
        path = tree / f"doc/EVENTS-PS-{name}_20130410_JudgementMD.csv"
        write_table(path, "ClipID,EventID,INSTANCE_TYPE", [*kit, (NEAR_MISS, "E006", "miss")])
    write_reference(tree / "doc/MEDTEST_20130501_Ref.csv", TEST)

    def make_synthetic_segments(recipe, records):
        rng = np.random.default_rng(0)
        return ([make_random_views(rng, group_id=classes[e.relative_path])] * 3 for e in records)

    monkeypatch.setattr(segments, "iter_segment_vectors", make_synthetic_segments)
    return tree


def get_clip_ids(experiment, rows):
    return [experiment.corpus.clip_paths[row].stem.removeprefix("HVC") for row in rows]


def prepare_inputs(med, **config):
    store, cache_directory = med.parent / "all.store", med.parent / "cache"
    return Inputs.prepare(read_med(med), store, cache_directory, DetectorConfig(**config))


def test_read_med_builds_conditions_trials_and_unlabeled_set(med):
    experiment = read_med(med)
    small_task, large_task = experiment.conditions["10Ex"][0], experiment.conditions["100Ex"][1]
    assert get_clip_ids(experiment, small_task.positives) == ["0000"]
    assert get_clip_ids(experiment, small_task.negatives) == [*BACKGROUND, NEAR_MISS]
    assert get_clip_ids(experiment, large_task.positives) == ["0010", "0011", "0012"]
    assert get_clip_ids(experiment, large_task.negatives) == BACKGROUND
    trials = experiment.trials["E007"]
    assert get_clip_ids(experiment, trials.rows[trials.is_positive]) == ["0401", "0405"]
    assert {
        experiment.corpus.clip_paths[row] for row in experiment.corpus.get_unlabeled_set(small_task)
    } == {*list_video_files(med / "web")}
    assert not any(UNUSED in path for path in experiment.corpus.paths)


def test_read_med_selects_reference_table_and_excludes_its_clips(med):
    other = med / "Kindred_Ref.csv"
    write_reference(other, {"0400": 0, "0401": 1, BACKGROUND[0]: None})
    with pytest.raises(InputError, match=r"(?s)--table.*Kindred_Ref.*MEDTEST"):
        read_med(med)
    experiment = read_med(med, [other])
    assert get_clip_ids(experiment, experiment.test_rows) == ["0400", "0401", BACKGROUND[0]]
    assert not np.intersect1d(experiment.test_rows, experiment.labeled_rows).size


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("*/*100Ex*", r"nor \*100Ex"), ("*/*/HVC0401*", "0401.* matches no video")],
)
def test_read_med_reports_missing_table_or_clip(med, pattern, message):
    next(med.glob(pattern)).unlink()
    with pytest.raises(InputError, match=message):
        read_med(med)


def test_main_rejects_store_with_missing_clips(med, capsys):
    (med / "web/new.mp4").touch()
    with pytest.raises(SystemExit, match="2"):
        main(
            [
                str(med),
                "--out",
                str(med.parent / "output_directory"),
                "--store",
                str(med.parent / "all.store"),
            ]
        )
    assert "lacks 1 of the 30 clips" in capsys.readouterr().err


def test_rotated_features_give_same_kernels(med):
    rotated = prepare_inputs(med)
    original = prepare_inputs(med, selection=SelectionConfig(max_gram_size=0))
    assert original.features.views["vlad"].shape[1] == RECIPE.view_sizes["vlad"]
    np.testing.assert_allclose(original.clip_kernels.values, rotated.clip_kernels.values, atol=2e-3)
    assert DetectorSolver()(original, original.experiment.tasks[-1]) == [100]


def test_kernel_cache_blocks_equal_direct_product(tmp_path):
    x, rows = np.random.default_rng(0).standard_normal((20, 3)), np.arange(20)
    cache = KernelCache.build(lambda r: [x[r]], [(0, 0)], rows, rows[::2], tmp_path / "k", 7)
    np.testing.assert_allclose(cache.get_block(rows, rows[::2])[..., 0], x @ x[::2].T, atol=1e-5)


def test_unreadable_clip_is_excluded_counts_as_miss_and_invalidates_cache(med):
    def run_solvers():
        inputs = prepare_inputs(med)
        runner, tasks = Runner(inputs, med.parent / "cache", 1), inputs.experiment.tasks[2:]
        ap = [
            runner.compute_ap(s, tasks).tolist() for s in (BaselineSolver(SVM()), DetectorSolver())
        ]
        return len(tasks[0].positives), ap

    assert run_solvers() == (3, [[100, 100]] * 2)
    with open_writer(med.parent / "all.store") as writer:
        for record in list(writer.records.values()):
            if record.relative_path.endswith(("HVC0001.mp4", "HVC0400.mp4")):
                writer.put(record._replace(status="failed", frame_count=0), None)
    assert run_solvers() == (2, [[50, 100]] * 2)


def test_detector_solver_uses_selected_concepts_and_seeded_subset(med, monkeypatch):
    inputs, corpora = prepare_inputs(med, concepts=ConceptConfig(concept_count=1)), []
    task = inputs.experiment.tasks[0]

    def record_corpus(method, task, corpus, features):
        corpora.append(corpus)
        return run_task(method, task, corpus, features)

    monkeypatch.setattr(solvers, "run_task", record_corpus)
    for seed in (0, 0, 1):
        DetectorSolver(unlabeled_fraction=0.5, seed=seed)(inputs, task)
    first, repeated, other = (corpus.get_unlabeled_set(task).tolist() for corpus in corpora)
    assert first == repeated != other and len(first) == 2
    (selected,) = inputs.concepts[task]
    assert corpora[0].get_split("concepts").tolist() == selected.tolist()


def write_benchmark_tables(med):
    """Describe the same clips by videos.csv and tasks.csv."""
    experiment = read_med(med)
    corpus, labels = experiment.corpus, experiment.corpus.labels.astype(object)
    names = {"E006": "=$x^$", "E007": "b"}
    for event, trials in experiment.trials.items():
        labels[trials.rows[trials.is_positive]] = names[event]
    splits = np.char.replace(corpus.splits, "labeled", "train")
    clips = zip(corpus.paths, splits, labels, corpus.source_videos, strict=True)
    write_table(med / "videos.csv", "path,part,label,source_video", clips)
    rows = [
        (task.shot_count, 0, names[task.event], corpus.paths[row], label)
        for task in experiment.conditions["100Ex"]
        for label, label_rows in [("positive", task.positives), ("negative", task.negatives)]
        for row in label_rows
    ]
    write_table(med / "tasks.csv", "shots,draw,event,path,label", rows)


@pytest.mark.parametrize("conditions", [["10Ex", "100Ex"], ["3Ex"]])
def test_main_writes_all_outputs_and_resumes_from_cache(med, conditions, monkeypatch):
    if conditions == ["3Ex"]:
        write_benchmark_tables(med)
    output_directory = med.parent / "output_directory"
    command = [str(med), "--out", str(output_directory), "--store", str(med.parent / "all.store")]
    main(command)
    header, *rows = csv.reader((output_directory / "table.csv").read_text().splitlines())
    assert header == ["method", *conditions, "mean"]
    names = ["SVM", "MKTL", "DMMTL", "MKLLVA", "EODL", "CSSMKL", "paper rule", "centred rule"]
    assert [row[0] for row in rows[:8]] == names
    assert all(row[-2] == "100.0" for row in rows)
    for name in ("events", "convergence", "sensitivity", "pool"):
        assert ElementTree.parse(output_directory / f"{name}.svg").getroot().tag.endswith("svg")
        assert "nan" not in (output_directory / f"{name}.csv").read_text()
    if conditions == ["3Ex"]:
        assert ",'=$x^$," in (output_directory / "events.csv").read_text()
        return

    written = {path: path.read_bytes() for path in output_directory.glob("*.*")}
    deleted, *cached = sorted((output_directory / "cache/results").iterdir())
    content, times = deleted.read_bytes(), [path.stat().st_mtime_ns for path in cached]
    deleted.unlink()
    monkeypatch.setattr(segments, "iter_segment_vectors", None)
    main(command)
    assert deleted.read_bytes() == content and [path.stat().st_mtime_ns for path in cached] == times
    assert {path: path.read_bytes() for path in output_directory.glob("*.*")} == written


def test_iter_segment_vectors_encodes_thirds_of_clip(tmp_path):
    scenes = [draw_frame(seed) for seed in range(3)]
    write_clip(tmp_path / "clips/all.mp4", scenes, fps=1)
    write_clip(tmp_path / "clips/last.mp4", scenes[2:], fps=1)
    eventsift.extract(tmp_path / "clips", out=tmp_path / "store", workers=1)
    store = Store(tmp_path / "store")
    records = store.read_records()
    order = np.argsort([record.relative_path for record in records])
    last = store.read_vectors(order[1:])["vlad"][0].astype(float)
    vectors = segments.iter_segment_vectors(store.recipe, [records[row] for row in order])
    all_cosines, last_cosines = (
        np.array([views["vlad"] for views in clip]) @ last for clip in vectors
    )
    assert all_cosines[2] > 0.8 > all_cosines[:2].max()
    assert last_cosines.min() > 0.998
