"""The events table: a description of each event."""

from collections.abc import Mapping, Sequence

from eventsift.errors import InputError
from eventsift.formats.cells import get_event_key, strip_formula_escape
from eventsift.formats.diagnostics import CellError, format_location, quote_value
from eventsift.formats.tables import TableSource, read_table
from eventsift.formats.trecvid import EVENT_DB


def read_events(events: TableSource) -> dict[str, str]:
    """Return descriptions by event name from `events`: `event,description`, or an EventDB."""
    table = read_table(events, ("event", "description"), EVENT_DB, parameter="events")
    first_rows: dict[str, tuple[int, str, str]] = {}

    def parse_row(row: int, *cells: str) -> tuple[str, str] | None:
        event, description = (" ".join(strip_formula_escape(cell).split()) for cell in cells)
        if table.schema == EVENT_DB:
            if event.upper() == "NULL":
                return None
            description = description.replace("_", " ")
        if not event:
            raise CellError("event is empty.")
        first = first_rows.setdefault(get_event_key(event), (row, event, description))
        if description != first[2]:
            location = format_location(table.source, first[0])
            raise CellError(f"{quote_value(event)} has another description in {location}.")
        return first[1:]

    descriptions = dict(filter(None, table.parse_rows(table.schema, parse_row)))
    if not descriptions:
        raise InputError(f"{table.source} has no events under its header.")
    return descriptions


def resolve_event_ids(names: Sequence[str], descriptions: Mapping[str, str]) -> list[str]:
    """Map each of `names` to the key of `descriptions` that it equals or describes, or keep it.

    With {"E006": "birthday"}, both "e006" and "Birthday" become "E006".
    """
    candidates: dict[str, list[str]] = {}
    for event, description in descriptions.items():
        candidates.setdefault(_get_description_key(description), []).append(event)
    by_description = {key: events[0] for key, events in candidates.items() if len(events) == 1}
    by_name = {get_event_key(event): event for event in descriptions}
    return [
        by_name.get(get_event_key(name)) or by_description.get(_get_description_key(name), name)
        for name in names
    ]


def _get_description_key(text: str) -> str:
    return get_event_key(text.replace("_", " "))
