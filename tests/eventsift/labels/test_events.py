import pytest

from eventsift.errors import InputError
from eventsift.labels.events import read_events
from tests.eventsift.formats.table_files import write_text


def test_read_events_accepts_empty_repeated_and_multiline_descriptions(tmp_path):
    text = 'Event;Description\r\nFête;"A party;\r\noutdoors"\r\ndog;\r\nDOG;\r\n'
    path = write_text(tmp_path / "events.csv", text, "cp1252")
    assert read_events(path) == {"Fête": "A party; outdoors", "dog": ""}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("dog,barks\nDog,runs", "row 3: .* another description in .*row 2"),
        (",barks", "row 2: event is empty"),
        ("dog,barks, then runs", "row 2: there are more cells"),
        ("", "no rows"),
    ],
)
def test_read_events_rejects_invalid_row(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_events(write_text(tmp_path / "events.csv", f"event,description\n{rows}"))
