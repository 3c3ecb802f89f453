"""Tables with a column for each data set."""

from collections.abc import Callable, Mapping, Sequence

from tools.common.benchmark import Benchmark
from tools.common.tables import format_table

type Cells = dict[str, str]  # by row title


def format_columns(
    benchmarks: Sequence[Benchmark],
    measure: Callable[[Benchmark], Cells],
    **other_columns: Mapping[str, str],
) -> str:
    """Return a table with the column `measure(benchmark)` for each of `benchmarks`.

    `other_columns` follow by title. A row that a column lacks has an empty cell.
    """
    columns = {benchmark.name: measure(benchmark) for benchmark in benchmarks} | other_columns
    titles = dict.fromkeys(title for cells in columns.values() for title in cells)
    rows = ([title, *(cells.get(title, "") for cells in columns.values())] for title in titles)
    return format_table([benchmarks[0].backbone, *columns], rows)
