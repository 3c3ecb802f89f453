"""A TRECVID MED tree as an experiment."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from eventsift import InputError
from eventsift.formats.directories import list_video_files
from eventsift.labels.matching import match_labels
from eventsift.labels.reading import read_labels
from tools.common.corpus import Corpus, Task
from tools.reproduce.experiment import Experiment, Trials

CONDITIONS = ("10Ex", "100Ex")
TABLE_PATTERNS = {
    "background": "*BG*ClipMD.csv",
    "test": "*Ref.csv",
    **{name: f"*{name}*JudgementMD.csv" for name in CONDITIONS},
}

# Event (None for the background) -> clip index -> whether it is positive.
type Judgments = dict[str | None, dict[int, bool]]

logger = logging.getLogger("eventsift")


def read_med(directory: Path, tables: Sequence[Path] = ()) -> Experiment:
    """Read the tables and clips anywhere in `directory`, and its web/ and concepts/NAME/.

    `tables` take precedence over those found in `directory`.
    """
    table_paths = _find_tables(directory, tables)
    web, concepts = (
        list_video_files(path) if path.is_dir() else []
        for path in (directory / "web", directory / "concepts")
    )
    if not web:
        logger.warning("%s has no videos, so the unlabeled set is empty.", directory / "web")
    for clip in (clip for clip in concepts if clip.parent == directory / "concepts"):
        raise InputError(f"{clip} has no concept. Move it to a directory with the concept's name.")
    media = sorted(set(list_video_files(directory)) - {*web, *concepts})
    judgments = {role: _read_judgments(path, media) for role, path in table_paths.items()}

    # Only referenced clips are extracted, so corpus rows are assigned on first use.
    rows: dict[int, int] = {}

    def assign_rows(clips: Iterable[int]) -> tuple[int, ...]:
        return tuple(rows.setdefault(clip, len(rows)) for clip in clips)

    trials = {
        event: Trials(np.array(assign_rows(labels)), np.array(list(labels.values())))
        for event, labels in judgments["test"].items()
        if event
    }
    test_clips = set(rows)
    background = dict.fromkeys(judgments["background"][None], False)
    conditions: dict[str, list[Task]] = {name: [] for name in CONDITIONS}
    for name, tasks in conditions.items():
        for event in sorted(trials):
            if event not in judgments[name]:
                raise InputError(f"{table_paths[name]} has no examples of the test event {event}.")
            examples = background | judgments[name][None] | judgments[name][event]
            if leaked := test_clips.intersection(examples):
                logger.warning("%s, %s: excluded %d test clips.", event, name, len(leaked))
            positives = assign_rows(c for c in examples if examples[c] and c not in leaked)
            negatives = assign_rows(c for c in examples if not examples[c] and c not in leaked)
            tasks.append(Task(event, 0, positives, negatives))

    paths = [str(p.relative_to(directory)) for p in [*(media[c] for c in rows), *web, *concepts]]
    counts = len(test_clips), len(rows) - len(test_clips), len(web), len(concepts)
    # Unlike "train", the split "labeled" contributes nothing to an unlabeled set.
    splits = np.repeat(["test", "labeled", "web", "concepts"], counts)
    names = [""] * sum(counts[:-1]) + [clip.relative_to(directory).parts[1] for clip in concepts]
    all_tasks = [task for tasks in conditions.values() for task in tasks]
    corpus = Corpus(directory, paths, splits, np.array(names), np.array(paths), all_tasks)
    return Experiment(corpus, conditions, trials)


def _find_tables(directory: Path, explicit_paths: Sequence[Path]) -> dict[str, Path]:
    for path in explicit_paths:
        if not any(_filter_paths([path], pattern) for pattern in TABLE_PATTERNS.values()):
            raise InputError(f"{path} matches none of {', '.join(TABLE_PATTERNS.values())}.")
    files = sorted(Path(parent, name) for parent, _, names in os.walk(directory) for name in names)
    tables = {}
    for role, pattern in TABLE_PATTERNS.items():
        paths = _filter_paths(explicit_paths, pattern) or _filter_paths(files, pattern)
        if not paths:
            raise InputError(f"{directory} has neither videos.csv nor {pattern} of a MED tree.")
        if len(paths) > 1:
            listing = "".join(f"\n  {path}" for path in paths)
            raise InputError(f"Several tables match {pattern}. Select one with --table:{listing}")
        tables[role] = paths[0]
    return tables


def _filter_paths(paths: Iterable[Path], pattern: str) -> list[Path]:
    return [p for p in paths if fnmatch(p.name.lower(), pattern.lower()) and p.name[0] != "."]


def _read_judgments(table: Path, media: Sequence[Path]) -> Judgments:
    judgments: Judgments = defaultdict(dict)
    for clip, label in match_labels(read_labels(table), list(map(str, media))).labels:
        judgments[label.event][clip] = label.positive
    return judgments
