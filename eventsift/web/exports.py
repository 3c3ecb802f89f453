"""The files that the page saves: the model, the scores and the clips."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from eventsift.api.clips import clips
from eventsift.detection.model import Model
from eventsift.errors import InputError
from eventsift.formats.cells import escape_name
from eventsift.formats.intervals import write_intervals
from eventsift.formats.scores import write_scores
from eventsift.web.listing import has_positive
from eventsift.web.workspace import Workspace

MAX_DETECTED_CLIPS = 200

type ExportKind = Literal["model", "scores", "intervals", "clips", "audited-model"]


def write_export(
    workspace: Workspace, kind: ExportKind, path: Path, event: str, threshold: float | None
) -> None:
    """Write the file `kind` to `path`, in a private directory, from the current labels.

    Clips and the audited model are those of `event`. `threshold` is for the audited model.
    """
    if kind == "audited-model":
        data = workspace.audits.read_model(event)
        data = replace(data, events=[replace(data.events[0], event=event)])
        with Model(**vars(data)) as audited:
            return audited.with_operating_point(threshold=threshold).save(path)
    if kind == "clips":
        return _write_clips(workspace, event, path)
    snapshot = workspace.labeling.file.read()
    events = [name for name in snapshot.events.values() if has_positive(snapshot, name)]
    if not events:
        raise InputError("There is no detector yet. Label a positive first.")
    model = workspace.ranker.train_model(snapshot, events)
    if kind == "model":
        return model.save(path)
    scoring = workspace.ranker.load_trainer().score(model, intervals=kind == "intervals")
    with path.open("wb") as file:
        if kind == "intervals":
            write_intervals(file, scoring.stretches)
        else:
            write_scores(file, scoring)


def _write_clips(workspace: Workspace, event: str, path: Path) -> None:
    """Write a ZIP file of the positives of `event`, and of its unreviewed detections."""
    snapshot, catalog = workspace.labeling.file.read(), workspace.catalog
    if not has_positive(snapshot, event):
        raise InputError("There are no clips yet. Label a positive first.")
    ranking = workspace.ranker.wait_for_ranking(event, snapshot)
    results = ranking.results
    results = results.select(~workspace.lister.mask_reviewed(results, snapshot, event))
    order = np.argsort(-results.scores, kind="stable")[:MAX_DETECTED_CLIPS]
    groups = {
        "labeled": [(i, x.interval) for i, x in snapshot.labels if x.positive and x.event == event],
        "detected": list(
            map(results.get_moment, order[results.scores[order] >= ranking.threshold])
        ),
    }
    rows = [
        {
            "video": escape_name(catalog.names[index]),
            "event": directory,
            "score": -rank,
            "detected": True,
            "start_seconds": start,
            "end_seconds": min(end, catalog.features.durations_seconds[index]),
        }
        for directory, moments in groups.items()
        for rank, (index, (start, end)) in enumerate(moments)
    ]
    directory = path.with_name("clips")
    clipping = clips(rows, out=directory, workers=workspace.runtime.worker_count, progress=False)
    with zipfile.ZipFile(path, "w") as archive:
        for clip_path in clipping.paths:
            archive.write(clip_path, clip_path.relative_to(directory))
            clip_path.unlink()
        if clipping.failed:
            lines = (escape_name(f"{each.video}: {each.cause}") for each in clipping.failed)
            archive.writestr("failed.txt", "\n".join(lines) + "\n")
