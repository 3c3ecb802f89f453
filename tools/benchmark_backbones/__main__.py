"""Measure each backbone's speed, and suggested labels, and print Markdown tables.

    python -m tools.benchmark_backbones DATA --work DIR [SECTION ...]

DATA is one data set of tools.benchmark_accuracy, whose DIR this tool can share.
"""

from collections.abc import Sequence

from joblib import cpu_count

import eventsift
from eventsift.extraction.backbones.registry import DEFAULT_BACKBONE
from tools.benchmark_backbones import active_learning
from tools.common.benchmark import Benchmark
from tools.common.cli import make_parser, parse_sections, print_sections
from tools.common.corpus import Corpus


def _measure_speed(benchmark: Benchmark) -> str:
    from tools.benchmark_backbones.speed import measure_speed  # It imports torch and transformers.

    return measure_speed(benchmark)


SECTIONS = {"marking": active_learning.measure_active_learning, "speed": _measure_speed}


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser("benchmark_backbones", __doc__)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE, help="that of the section marking")
    parser.add_argument("--jobs", type=int, default=cpu_count())
    options = parse_sections(parser, argv, SECTIONS)
    try:
        corpus = Corpus.read(options.data, include_concepts=False)
        benchmark = Benchmark(corpus, options.backbone, options.work, options.jobs)
        print_sections(options.sections, benchmark)
    except eventsift.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
