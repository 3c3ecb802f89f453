"""`demo`: extraction, training and scoring on synthetic clips."""

import logging
from dataclasses import dataclass
from pathlib import Path

from eventsift.api.evaluate import evaluate
from eventsift.api.extract import extract
from eventsift.api.score import score
from eventsift.api.train import Training, train
from eventsift.arguments import check_arguments
from eventsift.detection.evaluation import Evaluation
from eventsift.errors import InputError
from eventsift.paths import StrPath, resolve_path
from eventsift.progress import ProgressOption
from eventsift.sources.synthetic import write_synthetic_collection

NOTICE_NAME = "SYNTHETIC.txt"
NOTICE = "These clips are synthetic drawings. They show how eventsift runs, not how accurate it is."

logger = logging.getLogger("eventsift")


@dataclass(frozen=True)
class Demo:
    folder: Path
    training: Training
    evaluation: Evaluation
    report: Path


@check_arguments
def demo(*, out: StrPath = "eventsift-demo", progress: ProgressOption = True) -> Demo:
    """Generate clips, train on some of them, score the others, and write a report.

    Args:
        out: The directory for the clips and the results.
        progress: As in `extract`.

    Returns:
        The directory, the results of `train` and `evaluate`, and the path of the report.
    """
    directory = resolve_path(out)
    notice = directory / NOTICE_NAME
    is_occupied = directory.is_file() or (directory.exists() and any(directory.iterdir()))
    if is_occupied and not notice.exists():
        raise InputError(f"{directory} exists and is not a demo directory. Pass another --out.")
    directory.mkdir(parents=True, exist_ok=True)
    notice.write_text(f"{NOTICE}\n")
    logger.info("Drawing clips in %s. %s", directory, NOTICE)
    write_synthetic_collection(directory)

    names = "train.store", "demo.model", "scores.csv", "report.html", "test"
    store, model, scores, report, test = (directory / name for name in names)
    logger.info("$ eventsift extract train --out %s", store.name)
    extract(directory / "train", out=store, progress=progress)
    logger.info("$ eventsift train %s --out %s", store.name, model.name)
    training = train(store, out=model, progress=progress)
    logger.info(
        "$ eventsift score %s test train/unlabeled --out %s --report %s --labels test",
        *(model.name, scores.name, report.name),
    )
    # The labeled clips give the report its curves, and the others can be annotated in it.
    sources = [test, directory / "train/unlabeled"]
    score(model, sources, out=scores, report=report, labels=test, progress=progress)
    logger.info("$ eventsift evaluate %s --labels test", scores.name)
    evaluation = evaluate(scores, labels=test)
    logger.info("Open the report in a browser: %s", report.as_uri())
    return Demo(directory, training, evaluation, report)
