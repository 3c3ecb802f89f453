"""Run the paper's experiment, and write its tables and figures.

    python -m tools.reproduce DATA --out DIR

DATA is a benchmark directory with videos.csv and tasks.csv, or a TRECVID MED tree.
docs/measurements.md describes both. Run the command again to resume.
"""

from collections.abc import Sequence
from pathlib import Path

import eventsift
from tools.common.cli import make_parser, parse_path
from tools.reproduce.experiment import Experiment
from tools.reproduce.inputs import Inputs
from tools.reproduce.med import read_med
from tools.reproduce.plots import write_figures
from tools.reproduce.runner import Runner
from tools.reproduce.studies import run_studies
from tools.reproduce.tables import format_summary, write_tables


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser("reproduce", __doc__)
    add = parser.add_argument
    add("--out", type=parse_path, required=True, help="the directory of the results and the cache")
    add("--store", type=parse_path, help="an existing store of the clips")
    add("--table", type=parse_path, action="append", default=[], help="a MED table to use")
    add("--seed", type=int, default=0, help="for the unlabeled subsets and EODL's initial atoms")
    add("--jobs", type=int, default=1, help="concurrent tasks; each needs its own memory")
    options = parser.parse_args(argv)
    if options.seed < 0 or options.jobs < 1:
        parser.error("--seed must be at least 0, and --jobs at least 1")
    try:
        experiment, cache_directory = (
            _read_experiment(options.data, options.table),
            options.out / "cache",
        )
        cache_directory.mkdir(parents=True, exist_ok=True)
        store = options.store or cache_directory / "features.store"
        if not options.store:
            eventsift.extract(experiment.corpus.clip_paths, out=store)
        inputs = Inputs.prepare(experiment, store, cache_directory)
        results = run_studies(Runner(inputs, cache_directory, options.jobs), options.seed)
        write_tables(results, options.out)
        write_figures(results, options.out)
        print(format_summary(results))
    except (eventsift.InputError, eventsift.FormatError, eventsift.NetworkError) as error:
        parser.exit(2, f"Error: {error}\n")
    except (eventsift.NoVideosError, OSError) as error:
        parser.exit(1, f"Error: {error}\n")


def _read_experiment(directory: Path, tables: list[Path]) -> Experiment:
    if not directory.is_dir():
        raise eventsift.InputError(f"{directory} is not a directory.")
    if tables or not (directory / "videos.csv").exists():
        return read_med(directory, tables)
    return Experiment.read_benchmark(directory)


if __name__ == "__main__":
    main()
