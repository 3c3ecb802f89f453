"""Everything that one run of the application holds, and the state that its page displays."""

from collections import Counter
from pathlib import Path
from typing import Self

import numpy as np

from eventsift.errors import InputError
from eventsift.labels.label_file import LabelSnapshot
from eventsift.pipeline.options import RuntimeOptions
from eventsift.report.items import format_name
from eventsift.report.page import JsonObject
from eventsift.report.results import is_training_label
from eventsift.sources.discovery import Sources, find_videos
from eventsift.web.audits import AuditDirectory, draw_audit, resolve_questions, summarize_audit
from eventsift.web.catalog import Catalog
from eventsift.web.labeling import Labeling
from eventsift.web.listing import Lister, has_positive
from eventsift.web.media import Media
from eventsift.web.ranking import Ranker


class Workspace:
    """The stored videos of `sources`, with the labels file `labels_path`. Thread-safe."""

    def __init__(self, sources: Sources, labels_path: Path, runtime: RuntimeOptions) -> None:
        self.catalog, self.runtime = Catalog(find_videos(sources)), runtime
        self.labeling = Labeling(labels_path, self.catalog)
        self.audits = AuditDirectory(labels_path)
        self.media = Media(runtime.worker_count)
        self.ranker = Ranker(self.catalog, runtime)
        self.lister = Lister(self.catalog, self.labeling, self.ranker, self.audits)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ranker.close()
        self.media.close()

    def get_state(self, event: str | None) -> JsonObject:
        """Return the page's state, with that of the selected `event` if it exists."""
        snapshot, file_error = self.labeling.read()
        events = self.labeling.list_events()
        counts = Counter((label.event, label.positive) for _, label in snapshot.labels)
        is_known = event in events
        return {
            "labels_version": snapshot.number,
            "file_error": file_error,
            "lost_count": len(self.labeling.find_lost_labels()),
            "unmatched": [format_name(label.video) for label in snapshot.unmatched[:1]],
            "unmatched_count": len(snapshot.unmatched),
            "events": [
                {
                    "name": name,
                    "positive_count": counts[name, True],
                    "negative_count": counts[name, False] + counts[None, False],
                }
                for name in events
            ],
            "ranking": self._describe_ranking(event, snapshot) if event and is_known else None,
            "audit": self._describe_audit(event, snapshot) if event and is_known else None,
        }

    def rename_event(self, event: str, new_name: str) -> str:
        """Rename `event` with its audit, and return `new_name` with normalized spaces."""
        new_name = self.labeling.rename_event(event, new_name)
        self.audits.rename(event, new_name)
        return new_name

    def start_audit(self, event: str) -> None:
        """Replace the audit of `event` by one of its current detector."""
        snapshot, _ = self.labeling.read()
        if not has_positive(snapshot, event):
            raise InputError("An audit measures a detector. Label a positive first.")
        ranking = self.ranker.wait_for_ranking(event, snapshot)
        # The ranking may come from labels that arrived since.
        labels = [*snapshot.labels, *self.labeling.read()[0].labels]
        canonical_indices = self.catalog.canonical_indices
        examples = {
            (canonical_indices[index], label.interval): label
            for index, label in labels
            if is_training_label(label, event)
        }
        population = ranking.units.select(~ranking.units.mask_overlapping(examples, 0.0))
        positive_count = sum(x.positive and x.event == event for _, x in snapshot.labels)
        audit = draw_audit(population, ranking.threshold, self.catalog, positive_count)
        self.audits.write(event, audit, ranking.model)

    def extend_audit(self, event: str) -> None:
        """Add a round of questions to the audit of `event`."""
        if audit := self.audits.read(event):
            self.audits.write(
                event, audit.model_copy(update={"round_count": audit.round_count + 1})
            )

    def _describe_ranking(self, event: str, snapshot: LabelSnapshot) -> JsonObject | None:
        if not has_positive(snapshot, event):
            return None
        result = self.ranker.get_result(event, snapshot)
        state: JsonObject = {"is_current": False, "version": None}
        if result:
            is_current = result.snapshot.number >= snapshot.number
            state = {"is_current": is_current, "version": result.version, "error": result.error}
        if ranking := result and result.ranking:
            is_reviewed = self.lister.mask_reviewed(ranking.results, snapshot, event)
            is_detected = ranking.results.scores[~is_reviewed] >= ranking.threshold
            state["threshold"] = ranking.threshold
            state["detected_count"] = int(np.count_nonzero(is_detected))
        return state

    def _describe_audit(self, event: str, snapshot: LabelSnapshot) -> JsonObject | None:
        try:
            if (audit := self.audits.read(event)) is None:
                return None
            moments = resolve_questions(audit, self.catalog)
        except InputError as error:
            return {"error": str(error)}
        answers = tuple(self.labeling.get_values(snapshot, event, moments))
        return {
            "question_count": len(answers),
            "answer_count": len(answers) - answers.count(None),
            "next_round_count": sum(x.round_index == audit.round_count for x in audit.questions),
            "population_count": sum(audit.stratum_sizes),
            "known_positive_count": audit.known_positive_count,
            "has_windows": audit.has_windows,
            # The questions that a user answers first are not a random sample.
            "estimates": None if None in answers else summarize_audit(audit, answers),
        }
