"""`load_trainer`: a collection in memory, to retrain on as its labels change."""

from threading import Event

from eventsift.arguments import check_arguments
from eventsift.detection.trainer import Trainer
from eventsift.detector.settings import Rule, Settings
from eventsift.encoding.store.reader import retry_after_corruption
from eventsift.paths import StrPath
from eventsift.pipeline.options import RuntimeOptions
from eventsift.progress import Monitor, ProgressOption
from eventsift.sources.discovery import Sources, find_videos


@check_arguments
@retry_after_corruption
def load_trainer(
    sources: Sources,
    *,
    rule: Rule = Settings.rule,
    gamma: float | None = Settings.gamma,
    p: float = Settings.p,
    q: float = Settings.q,
    labelled_share: float = Settings.labelled_share,
    prevalence: float | None = Settings.prevalence,
    weights: StrPath | None = None,
    progress: ProgressOption = True,
    cancel: Event | None = None,
) -> Trainer:
    """Load extracted videos, to train on them repeatedly and to score them.

    Args:
        sources: Stores, feature matrices or features in memory, as in `train`. Up to 4 GiB are
            kept in memory, and the rest is read when it is needed.
        rule, gamma, p, q, labelled_share, prevalence: As in `train`.
        weights, progress, cancel: As in `extract`.

    Returns:
        A thread-safe trainer, which reuses the work of earlier calls.
    """
    settings = Settings(
        rule=rule, gamma=gamma, p=p, q=q, labelled_share=labelled_share, prevalence=prevalence
    )
    runtime, monitor = RuntimeOptions(weights), Monitor(progress, cancel)
    return Trainer(find_videos(sources), settings=settings, runtime=runtime, monitor=monitor)
