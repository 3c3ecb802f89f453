"""Markdown tables, CSV files and bootstrap confidence intervals."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from eventsift.detector.arrays import FloatArray
from eventsift.formats.csv_writer import write_csv

RESAMPLE_COUNT = 10_000


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_records(records: Sequence[Mapping[str, str]], caption: str) -> str:
    """Return a table with one column per key of `records`, followed by `caption`."""
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = ([record.get(key, "") for key in header] for record in records)
    return f"{format_table(header, rows)}\n\n{caption}"


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_mean(*groups: FloatArray) -> str:
    """Format the mean of the means of `groups`, and its 95% interval by resampling within each."""
    means = np.mean([_resample_means(values, seed) for seed, values in enumerate(groups)], axis=0)
    return _format_interval(means, "")


def format_ratio(values: FloatArray, baseline: FloatArray) -> str:
    """Format the ratio of the means of paired `values` and `baseline`, and its 95% interval."""
    return _format_interval(100 * _resample_means(values, 0) / _resample_means(baseline, 0), "%")


def _resample_means(values: FloatArray, seed: int) -> FloatArray:
    """Return the mean of `values`, followed by the means of its bootstrap samples."""
    samples = np.random.default_rng(seed).choice(values, (RESAMPLE_COUNT, len(values)))
    return np.append(values.mean(), samples.mean(axis=1))


def _format_interval(statistics: FloatArray, unit: str) -> str:
    low, high = np.percentile(statistics[1:], [2.5, 97.5])
    return f"{statistics[0]:+.1f}{unit} ({low:+.1f} to {high:+.1f})"


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Write `header` and `rows` to the CSV file `path`."""
    columns = [
        [cell if isinstance(cell, str) else f"{cell:g}" for cell in column]
        for column in zip(*rows, strict=True)
    ]
    with path.open("wb") as file:
        write_csv(file, header, [columns])
