"""The lists that the page shows: which results come next, and their page data."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsift.detection.retrieval import (
    Match,
    create_example_query,
    create_text_query,
    find_matches,
)
from eventsift.detection.text_encoder import has_words
from eventsift.errors import InputError
from eventsift.labels.label_file import LabelSnapshot
from eventsift.progress import Monitor
from eventsift.report.items import build_item
from eventsift.report.page import JsonObject
from eventsift.report.results import WHOLE_VIDEO, Moment, Results
from eventsift.report.thumbnails import select_times_around
from eventsift.sources.feature_set import FeatureSet
from eventsift.web.audits import AuditDirectory, resolve_questions
from eventsift.web.catalog import Catalog
from eventsift.web.labeling import Labeling
from eventsift.web.media import count_chunks, get_media_type
from eventsift.web.ranking import Ranker, Ranking

MAX_MATCHES = 600

type Tab = Literal["browse", "best", "suggested", "labels", "audit"]
type SearchQuery = str | Moment  # words, or an example


class ListRequest(NamedTuple):
    """A request for `result_count` results of `tab` to follow `kept`, which are shown."""

    event: str | None
    tab: Tab
    query: SearchQuery | None = None
    kept: Sequence[Moment] = ()
    result_count: int = 24


class Lister:
    """Lists results of `catalog`, by the labels of `labeling`, `ranker` and `audits`."""

    def __init__(
        self, catalog: Catalog, labeling: Labeling, ranker: Ranker, audits: AuditDirectory
    ) -> None:
        self._catalog, self._labeling = catalog, labeling
        self._ranker, self._audits = ranker, audits
        self._search_lock = threading.Lock()
        self._search = lru_cache(maxsize=32)(self._find_matches)

    def list_results(self, request: ListRequest) -> JsonObject:
        """Return the current data of the kept results of `request`, and the results after them."""
        snapshot, _ = self._labeling.read()
        event, ranking, version = request.event or "", None, None
        # An audit shows no scores, so that they cannot influence its answers.
        if request.tab != "audit" and has_positive(snapshot, event):
            if request.tab in ("best", "suggested") and not request.kept:
                self._ranker.wait_for_ranking(event, snapshot)
            if result := self._ranker.get_result(event, snapshot):
                ranking, version = result.ranking, result.version
        moments, remaining_count = self._select_moments(request, snapshot, ranking)
        states = self._describe_states([*request.kept, *moments], event, snapshot, ranking)
        video_indices = [index for index, _ in (*request.kept, *moments)]
        timelines = ranking.load_timelines(video_indices) if ranking else {}
        for (index, interval), state in zip(request.kept, states, strict=False):
            item, _ = build_item(self._catalog.records[index], interval, timelines.get(index))
            state["timeline"] = item["timeline"]
        items, matches = [], self._get_matches(request) or {}
        for (index, interval), state in zip(moments, states[len(request.kept) :], strict=True):
            record = self._catalog.records[index]
            item, times = build_item(record, interval, timelines.get(index))
            if (match := matches.get((index, interval))) and match.peak_seconds is not None:
                times = select_times_around(match.peak_seconds, times)
            item |= {
                "video": index,
                "url": get_media_type(record) and f"videos/{index}",
                "chunk_count": count_chunks(record),
                "thumbnail_times": times,
                "has_segments": self._catalog.features.videos[index].stored.has_segments,
            }
            items.append(item | state)
        return {
            "kept": states[: len(request.kept)],
            "items": items,
            "has_more": remaining_count > len(items),
            "ranking_version": version,
        }

    def mask_reviewed(
        self, results: Results, snapshot: LabelSnapshot, event: str
    ) -> NDArray[np.bool_]:
        """Return which of `results` are training examples of `event` in `snapshot`."""
        canonical_indices = self._catalog.canonical_indices
        return results.mask_reviewed([(canonical_indices[i], x) for i, x in snapshot.labels], event)

    def _select_moments(
        self, request: ListRequest, snapshot: LabelSnapshot, ranking: Ranking | None
    ) -> tuple[list[Moment], int]:
        """Return the next moments of `request`, and how many there are in all."""
        event, tab = request.event or "", request.tab
        if tab == "labels" or tab == "audit":
            if tab == "labels":
                moments = self._list_labels(snapshot, event, ranking)
            else:
                moments = self._list_questions(snapshot, event)
            kept = set(request.kept)
            moments = [moment for moment in moments if moment not in kept]
            return moments[: request.result_count], len(moments)
        if tab == "browse":
            results, order = self._catalog.units, self._catalog.varied_order
            if (matches := self._get_matches(request)) is not None:
                results = Results.from_moments(list(matches))
                order = np.arange(len(results))
            is_reviewed = self.mask_reviewed(results, snapshot, event)
            order = order[np.argsort(is_reviewed[order], kind="stable")]
        elif ranking:
            results = ranking.results
            order = results.rank(
                tab, ranking.threshold, self.mask_reviewed(results, snapshot, event)
            )
        else:
            return [], 0
        order = order[~results.mask_overlapping(request.kept)[order]]
        return list(map(results.get_moment, order[: request.result_count])), len(order)

    def _list_questions(self, snapshot: LabelSnapshot, event: str) -> list[Moment]:
        """Return the questions of the audit of `event`, unanswered ones first."""
        audit = self._audits.read(event)
        moments = resolve_questions(audit, self._catalog) if audit else []
        values = self._labeling.get_values(snapshot, event, moments)
        return [moments[i] for i in np.argsort([x is not None for x in values], kind="stable")]

    def _list_labels(
        self, snapshot: LabelSnapshot, event: str, ranking: Ranking | None
    ) -> list[Moment]:
        """Return the labeled moments of `event`: suspects, positives, negatives; newest first."""
        labels = [(index, x) for index, x in snapshot.labels if x.event in (event, None)]
        labels.sort(key=lambda item: (not item[1].positive, -(item[1].row or 0)))
        moments = list(dict.fromkeys((index, label.interval) for index, label in labels))
        suspects = ranking.suspects if ranking else []
        is_suspect = Results.from_moments(moments).mask_overlapping(suspects)
        return [moments[index] for index in np.argsort(~is_suspect, kind="stable")]

    def _describe_states(
        self, moments: list[Moment], event: str, snapshot: LabelSnapshot, ranking: Ranking | None
    ) -> list[JsonObject]:
        """Return the data of `moments` that changes with the labels."""
        results, states = Results.from_moments(moments), []
        is_reviewed = self.mask_reviewed(results, snapshot, event)
        is_suspect = results.mask_overlapping(ranking.suspects if ranking else [])
        values = self._labeling.get_values(snapshot, event, moments)
        for index, (moment, value) in enumerate(zip(moments, values, strict=True)):
            state: JsonObject = {"label": value, "probability": None, "note": None}
            if value is not None:
                state["note"] = "suspect" if is_suspect[index] else None
            elif is_reviewed[index]:
                state["note"] = "has another label"
            elif ranking and len(overlapping := ranking.results.find_overlapping(moment)):
                state["probability"] = float(ranking.results.scores[overlapping].max())
            states.append(state)
        return states

    def _get_matches(self, request: ListRequest) -> dict[Moment, Match] | None:
        """Return the matches of the search of `request`, best first, or None if it is none."""
        if request.tab != "browse" or request.query is None:
            return None
        with self._search_lock:
            return self._search(request.query)

    def _find_matches(self, query: SearchQuery) -> dict[Moment, Match]:
        if isinstance(query, str) and not has_words(query):
            raise InputError("A search needs words.")
        trainer, catalog = self._ranker.load_trainer(), self._catalog
        if isinstance(query, str):
            parsed = create_text_query(query, trainer.text_encoder)
        else:
            example, (start, end) = trainer.features.videos[query[0]], query[1]
            if query[1] != WHOLE_VIDEO:
                example = example._replace(start_seconds=start, end_seconds=end)
            parsed = create_example_query(trainer.features, FeatureSet([example]))
        long_indices = set(catalog.long_indices)
        matches: dict[Moment, Match] = {}
        for match in find_matches(trainer.features, parsed, MAX_MATCHES, Monitor()):
            index = catalog.canonical_indices[catalog.indices_by_name[match.video]]
            interval = match.start_seconds or 0.0, match.end_seconds or np.inf
            moment = index, interval if index in long_indices else WHOLE_VIDEO
            matches.setdefault(moment, match)
        return matches


def has_positive(snapshot: LabelSnapshot, event: str) -> bool:
    """Return whether `snapshot` has a positive of `event`, and so can train its detector."""
    return any(label.positive and label.event == event for _, label in snapshot.labels)
