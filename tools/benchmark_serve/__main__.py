"""Measure the latency, durability, audits and suggestions of `serve`, and print Markdown tables.

    python -m tools.benchmark_serve DATA --work DIR [--store STORE] [SECTION ...]

DATA is a directory as for tools.benchmark_accuracy. The ground truth gives every label.
"""

from collections.abc import Sequence

from tools.benchmark_serve import audit, durability, latency, suggestions
from tools.benchmark_serve.context import Context
from tools.common.cli import make_parser, parse_path, parse_sections, print_sections

SECTIONS = {
    "latency": latency.measure_latency,
    "kills": durability.measure_kills,
    "audit": audit.measure_coverage,
    "suggestions": suggestions.compare_suggestions,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser("benchmark_serve", __doc__)
    parser.add_argument("--store", type=parse_path, help="an existing store of DATA")
    parser.add_argument("--draws", type=int, default=3, help="draws of each event's first positive")
    parser.add_argument("--runs", type=int, default=200, help="simulated audits for each row")
    options = parse_sections(parser, argv, SECTIONS)
    context = Context(options.data, options.work, options.store, options.draws, options.runs)
    print_sections(options.sections, context)


if __name__ == "__main__":
    main()
