"""The JSON bodies of the page's requests."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from eventsift.web.exports import ExportKind
from eventsift.web.listing import Tab

MAX_LIST_LENGTH = 10_000

type Seconds = Annotated[float, Field(ge=0, le=1e9)]
type Interval = tuple[Seconds, Seconds] | None  # None is the whole video.


class Body(BaseModel, extra="forbid"):
    """A request about `event`."""

    event: str | None = None


class MomentBody(BaseModel, extra="forbid"):
    video: int
    interval: Interval = None


class ChangeBody(MomentBody):
    value: bool | None
    previous: MomentBody | None = None


class ListBody(Body):
    tab: Tab
    query: Annotated[str, Field(max_length=500)] | MomentBody | None = None
    kept: list[MomentBody] = Field([], max_length=MAX_LIST_LENGTH)
    count: int = Field(24, ge=0, le=240)


class LabelsBody(Body):
    changes: list[ChangeBody] = Field(max_length=MAX_LIST_LENGTH)
    overwrite: bool = True


class UndoBody(Body):
    edit_id: int


class LostLabelsBody(Body):
    restore: bool


class EventBody(Body):
    """Creates the event `name`, or gives it to `event`."""

    name: str


class AuditBody(Body):
    action: Literal["start", "extend"]


class ThumbnailsBody(Body):
    video: int
    times: list[Seconds] = Field(min_length=1, max_length=8)


class ExportBody(Body):
    kind: ExportKind
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
