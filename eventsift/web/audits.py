"""Audits: each event's sample, and the model that it measures, in files beside the labels."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import xxhash
from pydantic import BaseModel, ValidationError

from eventsift.errors import InputError
from eventsift.formats.cells import escape_name, get_event_key, unescape_name
from eventsift.formats.model_file import ModelData, read_model, write_model
from eventsift.output_files import open_atomic
from eventsift.report.page import JsonObject
from eventsift.report.results import WHOLE_VIDEO, Moment, Results
from eventsift.web.audit_statistics import Posterior, compute_stratum_edges, sample_ranks
from eventsift.web.catalog import Catalog

MAX_ROUNDS = 4
TARGET_PRECISIONS = (0.5, 0.8, 0.9, 0.95)


class Question(BaseModel, frozen=True):
    """A sampled result. It is asked from the round `round_index` on."""

    video: str
    interval: tuple[float, float] | None
    stratum: int
    round_index: int


class Audit(BaseModel, frozen=True):
    """A sample of the results that were unlabeled when it was drawn. The fields are stored keys."""

    stratum_sizes: tuple[int, ...]
    min_scores: tuple[float, ...]  # of each stratum
    detected_stratum_count: int
    threshold: float
    known_positive_count: int
    has_windows: bool
    questions: tuple[Question, ...]
    round_count: int = 1

    @property
    def asked(self) -> list[Question]:
        """The questions of the rounds so far."""
        return [each for each in self.questions if each.round_index < self.round_count]


def draw_audit(
    population: Results, threshold: float, catalog: Catalog, known_positive_count: int
) -> Audit:
    """Sample `population`, which indexes `catalog`, and has no training example."""
    if not len(population):
        raise InputError("Every result has a label already, so there is nothing to estimate.")
    rng = np.random.default_rng()
    order = np.lexsort((rng.random(len(population)), -population.scores))
    detected_count = int(np.count_nonzero(population.scores >= threshold))
    edges, questions = compute_stratum_edges(len(order), detected_count), []
    for stratum, ranks in enumerate(sample_ranks(edges, MAX_ROUNDS, rng)):
        for round_index, rank in enumerate(ranks):
            index, interval = population.get_moment(order[rank])
            question = Question(
                video=escape_name(catalog.names[index]),
                interval=None if interval == WHOLE_VIDEO else interval,
                stratum=stratum,
                round_index=round_index,
            )
            questions.append(question)
    return Audit(
        stratum_sizes=np.diff(edges).tolist(),
        min_scores=population.scores[order[edges[1:] - 1]].tolist(),
        detected_stratum_count=int(edges.searchsorted(detected_count)),
        threshold=threshold,
        known_positive_count=known_positive_count,
        has_windows=bool(np.isfinite(population.intervals[:, 1]).any()),
        # The order must not hint at the scores.
        questions=tuple(sorted(questions, key=lambda each: (each.round_index, rng.random()))),
    )


def resolve_questions(audit: Audit, catalog: Catalog) -> list[Moment]:
    """Return the moment in `catalog` of each asked question of `audit`."""
    try:
        return [
            (catalog.indices_by_name[unescape_name(each.video)], each.interval or WHOLE_VIDEO)
            for each in audit.asked
        ]
    except KeyError as error:
        raise InputError(f"The audit's video {error} is not in these stores.") from None


@lru_cache(maxsize=16)
def summarize_audit(audit: Audit, answers: Sequence[bool]) -> JsonObject:
    """Return the estimates from `answers`, a tuple with one for each asked question of `audit`."""
    sizes, strata = np.array(audit.stratum_sizes), [each.stratum for each in audit.asked]
    positive_counts = np.bincount(strata, answers, len(sizes)).astype(np.int64)
    posterior = Posterior(sizes, np.bincount(strata, minlength=len(sizes)), positive_counts)

    def describe_cutoff(stratum_count: int, threshold: float) -> JsonObject:
        return {
            "threshold": threshold,
            "detected_count": int(sizes[:stratum_count].sum()),
            "precision": posterior.estimate_precision(stratum_count),
            "recall": posterior.estimate_recall(stratum_count),
            "missed": posterior.estimate_count(stratum_count),
        }

    counts = {target: posterior.find_stratum_count(target) for target in TARGET_PRECISIONS}
    return {
        "count": posterior.estimate_count(),
        "current": describe_cutoff(audit.detected_stratum_count, audit.threshold),
        "targets": [
            {"target": target, **describe_cutoff(count, audit.min_scores[count - 1])}
            for target, count in counts.items()
            if count
        ],
    }


class AuditDirectory:
    """The audits of the labels file `labels_path`."""

    def __init__(self, labels_path: Path) -> None:
        self._directory = labels_path.with_name(labels_path.name + ".audits")

    def read(self, event: str) -> Audit | None:
        """Return the audit of `event`, if it has one."""
        path = self._get_path(event, ".json")
        try:
            return Audit.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise InputError(f"{path} is corrupt: {error.errors()[0]['msg']}.") from None

    def read_model(self, event: str) -> ModelData:
        """Return the model that the audit of `event` measures."""
        return read_model(self._get_path(event, ".model"))

    def write(self, event: str, audit: Audit, model: ModelData | None = None) -> None:
        """Save `audit` for `event`. A new audit comes with its `model`."""
        path = self._get_path(event, ".json")
        if model:
            path.unlink(missing_ok=True)  # A kill must not pair it with the new model.
            write_model(self._get_path(event, ".model"), model)
        with open_atomic(path) as file:
            file.write(audit.model_dump_json().encode())

    def rename(self, event: str, new_name: str) -> None:
        """Move any audit of `event` to the event `new_name`."""
        for suffix in (".model", ".json"):
            if (path := self._get_path(event, suffix)).exists():
                path.replace(self._get_path(new_name, suffix))

    def _get_path(self, event: str, suffix: str) -> Path:
        return self._directory / (xxhash.xxh3_64_hexdigest(get_event_key(event).encode()) + suffix)
