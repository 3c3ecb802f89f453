"""From one positive and no negative: suggested labels against as many random ones."""

import numpy as np

from eventsift.detection.model import Model
from eventsift.detector.metrics import compute_average_precision
from eventsift.report.suggestions import rank_suggestions
from tools.benchmark_serve.context import Context
from tools.common.corpus import Task
from tools.common.tables import format_mean, format_table

ROUND_COUNT, LABELS_PER_ROUND = 3, 10


def compare_suggestions(context: Context) -> str:
    corpus, means = context.corpus, []
    for event in corpus.events:
        tasks = [task for task in corpus.tasks if (task.event, task.shot_count) == (event, 1)]
        means.append(np.mean([_run_task(context, x) for x in tasks[: context.draw_count]], axis=0))
    _, suggested, random = columns = np.transpose(means)
    label_count = ROUND_COUNT * LABELS_PER_ROUND
    header = [
        "",
        "1 positive",
        f"+ {label_count} suggested",
        f"+ {label_count} random",
        "difference",
    ]
    cells = [f"{column.mean():.1f}" for column in columns]
    return format_table(header, [["test mAP", *cells, format_mean(suggested - random)]])


def _run_task(context: Context, task: Task) -> list[float]:
    """Return the test AP from the first positive, with suggested labels, and with random ones."""
    corpus, features = context.corpus, context.trainer.features
    # Other clips of the first positive's source video are near copies, and are not offered.
    rows = corpus.get_split("train")
    rows = rows[corpus.source_videos[rows] != corpus.source_videos[task.positives[0]]]
    indices = [features.names.index(str(corpus.directory / corpus.paths[row])) for row in rows]
    candidates, labeled = features.select(indices), list(task.positives)
    model = first_model = context.train_on_rows(task.event, labeled)
    for _ in range(ROUND_COUNT):
        scores, threshold = model.score(candidates).values[:, 0], model.events[0].threshold
        order = rank_suggestions(scores, threshold, np.isin(rows, labeled))
        labeled += rows[order[:LABELS_PER_ROUND]].tolist()
        model = context.train_on_rows(task.event, labeled)
    random_rows = corpus.make_rng(task).permutation(rows)[: len(labeled) - 1]
    random_model = context.train_on_rows(task.event, [*task.positives, *random_rows])

    def compute_test_ap(model: Model) -> float:
        is_positive = corpus.labels[corpus.get_split("test")] == task.event
        scores = model.score(context.test_features).values[:, 0]
        return 100 * compute_average_precision(is_positive, scores)

    return list(map(compute_test_ap, (first_model, model, random_model)))
