"""Writing tables as users and spreadsheets do, and reading scores."""

import csv
import io

import openpyxl

from eventsift.formats.scores import SCORE_COLUMNS, parse_scores
from eventsift.formats.tables import read_table

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def read_scores(path):
    return parse_scores(read_table(path, SCORE_COLUMNS, parameter="scores"))


def write_text(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def write_irregular_table(path, header, rows, rng):
    """Write a table with random formatting variations, and return its data row row_numbers."""
    order = rng.sample(range(len(header)), len(header))
    margin, padding = [""] * rng.randrange(2), [""] * rng.randrange(3)

    def format_row(cells):
        spaced = [rng.choice(["", " "]) + cells[i] + rng.choice(["", " ", "\xa0"]) for i in order]
        return margin + spaced + padding

    grid = rng.choice([[], [["Our videos; checked, twice"], []], [["sep=;"]]])
    grid.append(format_row([rng.choice([str.upper, str.title, str])(name) for name in header]))
    row_numbers = []
    for row in rows:
        grid += rng.choice([[], [], [[]], [[""] * len(header)]])
        grid.append(format_row(row))
        row_numbers.append(len(grid))
    if rng.random() < 0.2:
        write_workbook(path, Sheet1=grid)
        return row_numbers
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows(grid)
    # Random characters give no evidence of their code page.
    is_ascii = all(cell.isascii() for row in rows for cell in row)
    write_text(path, text.getvalue(), rng.choice(ENCODINGS if is_ascii else ENCODINGS[:-1]))
    return row_numbers
