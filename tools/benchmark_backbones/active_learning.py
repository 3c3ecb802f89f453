"""Labeling the videos that the report suggests, against as many random labels."""

from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

from eventsift.detector.arrays import IntArray
from eventsift.report.suggestions import rank_suggestions
from tools.common.benchmark import Benchmark
from tools.common.corpus import Corpus, Task
from tools.common.features import Features
from tools.common.methods import Method, TaskResult, run_task
from tools.common.tables import format_mean, format_table

ROUND_COUNT = 3
LABELS_PER_ROUND = 10


def measure_active_learning(benchmark: Benchmark) -> str:
    """Start from the tasks with the fewest positives, with the ground truth as the annotator."""
    corpus = benchmark.corpus
    tasks = benchmark.get_tasks(corpus.shot_counts[0])
    jobs = (delayed(_run_rounds)(task, corpus, benchmark.features) for task in tasks)
    runs = Parallel(benchmark.job_count)(jobs)
    stages = [benchmark.compute_ap(results) for results in zip(*runs, strict=True)]
    difference = format_mean(stages[-2] - stages[-1])
    rows = [[benchmark.backbone, *(f"{ap.mean():.1f}" for ap in stages), difference]]
    header = [f"{LABELS_PER_ROUND * (index + 1)} suggested" for index in range(ROUND_COUNT)]
    header += [f"{LABELS_PER_ROUND * ROUND_COUNT} random", "difference"]
    return format_table(["mAP", "initial", *header], rows)


def _run_rounds(task: Task, corpus: Corpus, features: Features) -> list[TaskResult]:
    """Return the result initially, after each round, and with random labels."""
    unlabeled = corpus.get_unlabeled_set(task)

    def train_with_labels(rows: IntArray) -> TaskResult:
        is_positive = corpus.labels[rows] == task.event
        positives = (*task.positives, *rows[is_positive].tolist())
        negatives = (*task.negatives, *rows[~is_positive].tolist())
        extended = replace(task, positives=positives, negatives=negatives)
        result = run_task(Method(), extended, corpus, features, None, np.setdiff1d(unlabeled, rows))
        return replace(result, task=task)

    labeled = unlabeled[:0]
    results = [train_with_labels(labeled)]
    for _ in range(ROUND_COUNT):
        scores = results[-1].scores[unlabeled].astype(np.float64)
        order = rank_suggestions(scores, results[-1].threshold, np.isin(unlabeled, labeled))
        labeled = np.append(labeled, unlabeled[order[:LABELS_PER_ROUND]])
        results.append(train_with_labels(labeled))
    random_rows = corpus.make_rng(task).permutation(unlabeled)[: len(labeled)]
    return [*results, train_with_labels(random_rows)]
