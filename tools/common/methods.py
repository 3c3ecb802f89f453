"""Training on one task, with eventsift or an SVM. Neither sees a file name or a test clip."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from sklearn.svm import SVC

from eventsift.detector.arrays import FloatArray, IntArray
from eventsift.detector.config import DEFAULT_CONFIG, DetectorConfig
from eventsift.detector.diagnostics import EventDiagnostics
from eventsift.detector.labels import IMPLIED, NEGATIVE, POSITIVE, UNLABELED
from eventsift.detector.settings import DEFAULT_SETTINGS, Settings
from eventsift.detector.training import train_detectors
from eventsift.encoding.codebook import EMBEDDING_VIEW
from eventsift.encoding.motion import MOTION_VIEW
from tools.common.corpus import Corpus, Task, UnlabeledSet
from tools.common.features import Features

SVM_C = 10
MISLABELED_COUNT = 2

Description = Literal["correct", "wrong"]


@dataclass(frozen=True, kw_only=True)
class Method:
    """A classifier and its training data.

    classifier: "SVM" has the views, weights and centering of "eventsift". "VLAD SVM" has VLAD only.
    negatives: the task's; none; the positives of one other event ("pair") or of all ("implied"); or
        the latter and the positives of a duplicate of this event ("overlapping").
    label_noise: replace the first `MISLABELED_COUNT` positives by clips of other events.
    """

    classifier: Literal["eventsift", "SVM", "VLAD SVM"] = "eventsift"
    use_motion: bool = True
    unlabeled: UnlabeledSet = "mixed"
    use_concepts: bool = False
    negatives: Literal["explicit", "none", "pair", "implied", "overlapping"] = "explicit"
    label_noise: bool = False
    description: Description | None = None
    settings: Settings = DEFAULT_SETTINGS
    config: DetectorConfig = DEFAULT_CONFIG


@dataclass(frozen=True)
class TaskResult:
    task: Task
    scores: FloatArray  # of every row of the features
    threshold: float = 0.0
    prevalence: float = math.nan  # that the detector estimated
    diagnostics: EventDiagnostics | None = None


def run_task(
    method: Method,
    task: Task,
    corpus: Corpus,
    features: Features,
    text_embedding: FloatArray | None = None,
    unlabeled_rows: IntArray | None = None,
) -> TaskResult:
    """Train `method` on `task`, and score all `features`. `unlabeled_rows` overrides its set."""
    rows, labels = _build_training_set(method, task, corpus, unlabeled_rows)
    if not method.use_motion:
        features = features.select_views(name for name in features.views if name != MOTION_VIEW)
    if method.classifier == "eventsift":
        bank, (diagnostics,) = train_detectors(
            {name: view[rows] for name, view in features.views.items()},
            labels,
            lengths=features.durations_seconds[rows],
            view_weights=features.view_weights,
            concept_ids=corpus.concept_ids[rows],
            descriptions=None if text_embedding is None else {EMBEDDING_VIEW: text_embedding[None]},
            background=features.background or None,
            blank=features.blank or None,
            event_indices=[0],
            settings=method.settings,
            config=method.config,
        )
        assert bank.prevalences is not None
        scores = bank.score(features.views, features.durations_seconds)[:, 0]
        return TaskResult(task, scores, bank.thresholds[0], bank.prevalences[0], diagnostics)

    if method.classifier == "VLAD SVM":
        X: FloatArray = features.views["vlad"].astype(np.float32)
    else:
        X = features.normalize(np.sort(rows)).normalizer.transform(features.views)
    is_labeled = labels[:, 0] != UNLABELED
    kernel = X @ X[rows[is_labeled]].T
    svm = SVC(kernel="precomputed", C=SVM_C)
    svm.fit(kernel[rows[is_labeled]], labels[is_labeled, 0] == POSITIVE)
    return TaskResult(task, svm.decision_function(kernel))


def _build_training_set(
    method: Method, task: Task, corpus: Corpus, unlabeled_rows: IntArray | None
) -> tuple[IntArray, IntArray]:
    """Return the corpus rows to train on, and their label matrix with the task's event first."""
    rng = corpus.make_rng(task)
    candidates = rng.permutation(corpus.get_independent_rows(task, "train"))
    is_positive = corpus.labels[candidates] == task.event
    if method.label_noise:
        correct = rng.permutation(task.positives)[MISLABELED_COUNT:].tolist()
        mislabeled = candidates[~is_positive][:MISLABELED_COUNT].tolist()
        task = replace(task, positives=(*mislabeled, *correct))

    events = [task.positives]
    if method.negatives in ("pair", "implied", "overlapping"):
        same_draw = (
            t for t in corpus.tasks if (t.shot_count, t.draw) == (task.shot_count, task.draw)
        )
        events += [other.positives for other in same_draw if other.event != task.event]
    if method.negatives == "pair":
        events = [task.positives, events[rng.integers(1, len(events))]]
    if method.negatives == "overlapping":
        events.append(tuple(candidates[is_positive][: task.shot_count].tolist()))
    negatives = task.negatives if method.negatives == "explicit" else ()
    if unlabeled_rows is None:
        unlabeled_rows = corpus.get_unlabeled_set(task, method.unlabeled)
    concept_rows = corpus.get_split("concepts") if method.use_concepts else ()
    groups = [np.array(rows, int) for rows in (*events, negatives, unlabeled_rows, concept_rows)]

    group_ids = np.repeat(np.arange(len(groups)), [len(rows) for rows in groups])[:, None]
    masks = [group_ids == np.arange(len(events)), group_ids < len(events), group_ids == len(events)]
    return np.concatenate(groups), np.select(masks, [POSITIVE, IMPLIED, NEGATIVE], UNLABELED)
