"""Measure the accuracy of eventsift and of SVMs on the same labels, and print Markdown tables.

    python -m tools.benchmark_accuracy DATA --work DIR [--backbone NAME] [SECTION ...]

Each directory in or below DATA that has a tasks.csv (shots,draw,event,path,label) is a data set. It
also has videos.csv (path,part,label,source_video), and the clips in train/, test/ and web/.
Features are cached in DIR/NAME/SET.store. To compare another recipe, put its stores there.

ranking       mAP beside SVMs, with and without motion
ablation      the mAP that each weighting step adds
labels        mAP with wrong labels, and with one event under two names
absent        false alarms and recall if the unlabeled set lacks the event
rich          recall and AP without negatives, if much of the unlabeled set shows the event
pair          false alarms with neither negatives nor an unlabeled set
prevalence    the estimated prevalence, and F1 at the default threshold
reliability   the fraction of positives at each score, also as DIR/NAME/reliability.svg
descriptions  an event's name as its description, with and without labels
blank         detections in blank clips, under the detectors of the sections above
untrimmed     detection in videos joined from 12 clips, and in annotated clips
estimator     RobustDictionaryClassifier beside LogisticRegression, on scikit-learn's data
"""

from collections.abc import Sequence
from dataclasses import replace

from joblib import cpu_count

import eventsift
from eventsift.extraction.backbones.registry import DEFAULT_BACKBONE
from tools.benchmark_accuracy import (
    descriptions,
    detection,
    estimator,
    ranking,
    reliability,
    untrimmed,
)
from tools.common.benchmark import Benchmark
from tools.common.cli import make_parser, parse_sections, print_sections
from tools.common.corpus import Corpus

SECTIONS = {
    "ranking": ranking.compare_classifiers,
    "ablation": ranking.compare_ablations,
    "labels": ranking.measure_label_errors,
    "absent": detection.measure_absent_events,
    "rich": detection.measure_rich_sets,
    "pair": detection.measure_missing_background,
    "prevalence": detection.measure_prevalence,
    "reliability": reliability.measure_reliability,
    "descriptions": descriptions.measure_descriptions,
    "blank": detection.measure_blank_clips,
    "untrimmed": untrimmed.measure_untrimmed_videos,
    "estimator": estimator.compare_estimators,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser("benchmark_accuracy", __doc__)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--draws", type=int, help="use only the first draws of each event's labels")
    parser.add_argument("--jobs", type=int, default=cpu_count())
    options = parse_sections(parser, argv, SECTIONS)
    directories = sorted(path.parent for path in options.data.rglob("tasks.csv"))
    if not directories or len({path.name for path in directories}) < len(directories):
        parser.error(f"{options.data} must contain data sets with a tasks.csv and distinct names")
    try:
        benchmarks = []
        for directory in directories:
            corpus = Corpus.read(directory, include_concepts=False)
            tasks = [t for t in corpus.tasks if not options.draws or t.draw < options.draws]
            corpus = replace(corpus, tasks=tasks)
            benchmarks.append(Benchmark(corpus, options.backbone, options.work, options.jobs))
        print_sections(options.sections, benchmarks)
    except eventsift.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
