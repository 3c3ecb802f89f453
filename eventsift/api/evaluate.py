"""`evaluate`: from scores and labels to metrics."""

import os

from eventsift.arguments import check_arguments
from eventsift.detection.evaluation import Evaluation, evaluate_scores
from eventsift.errors import InputError
from eventsift.formats.activitynet import is_json_path, read_activitynet_results
from eventsift.formats.scores import SCORE_COLUMNS, Scores, parse_scores
from eventsift.formats.tables import MAX_SCORES_BYTES, TableSource, read_table
from eventsift.formats.trecvid_output import DETECTION_SCHEMAS, TrialScores, parse_detections
from eventsift.labels.events import read_events
from eventsift.labels.reading import LabelSources, read_annotations
from eventsift.paths import resolve_path


@check_arguments
def evaluate(
    scores: TableSource | Scores,
    *,
    labels: LabelSources,
    events: TableSource | None = None,
    thresholds: TableSource | None = None,
) -> Evaluation:
    """Measure scores against labels.

    A table is a path, a pandas DataFrame, or an iterable with a mapping for each row.

    Args:
        scores: The result of `score`, a scores or intervals table, a TRECVID detection table,
            or a file of ActivityNet results.
        labels: A labels table, an ActivityNet JSON file (`FILE#SUBSET` selects a subset) or a
            directory with a subdirectory for each event, or several. A whole video that is
            positive for one event is a negative for the others, unless it is positive there too.
        events: A table of event descriptions. Labels may use an event's name or its description.
        thresholds: The threshold table of a TRECVID detection table. By default, the threshold
            file in the detection file's directory.

    Returns:
        Average precision, and the precision, recall, NDC and R0 of `detected`, for each event.
        If both sides have times, `intervals` has temporal mAP, recall and false alarms an hour.
    """
    annotations = read_annotations(labels)
    if isinstance(scores, str | os.PathLike) and is_json_path(resolve_path(scores)):
        scores = read_activitynet_results(resolve_path(scores))
    if not isinstance(scores, Scores):
        schemas = SCORE_COLUMNS, *DETECTION_SCHEMAS
        table = read_table(scores, *schemas, parameter="scores", max_bytes=MAX_SCORES_BYTES)
        if table.schema == SCORE_COLUMNS:
            scores = parse_scores(table)
        else:
            scores = parse_detections(table, thresholds, annotations.trials)
    if thresholds is not None and not isinstance(scores, TrialScores):
        raise InputError("--thresholds applies only to a TRECVID detection file.")
    return evaluate_scores(
        scores,
        annotations.labels,
        descriptions=None if events is None else read_events(events),
        is_trecvid=annotations.is_trecvid,
        get_duration=_read_duration,
    )


def _read_duration(video: str) -> float | None:
    from eventsift.sources.durations import read_duration  # Only intervals need to import PyAV.

    return read_duration(video)
