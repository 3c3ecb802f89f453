"""The HTTP interface of a workspace. Videos are named by id, never by path."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route

from eventsift.base_error import EventsiftError
from eventsift.encoding.store.schema import VideoRecord
from eventsift.errors import InputError
from eventsift.extraction.backbones.registry import TEXT_BACKBONES
from eventsift.report.items import format_name
from eventsift.report.page import render_page
from eventsift.report.results import WHOLE_VIDEO, Moment
from eventsift.web import messages
from eventsift.web.exports import write_export
from eventsift.web.labeling import Change
from eventsift.web.listing import ListRequest
from eventsift.web.media import count_chunks, get_media_type
from eventsift.web.workspace import Workspace

_DIRECTORY = Path(__file__).parent


def create_app(workspace: Workspace) -> Starlette:
    """Return the application that serves `workspace`."""
    handlers = _Handlers(workspace)
    routes = [
        Route("/", handlers.get_page),
        Route("/videos/{video:int}", handlers.get_video),
        Route("/videos/{video:int}/{chunk:int}", handlers.get_chunk),
        _create_route("state", messages.Body, lambda body: workspace.get_state(body.event)),
        _create_route("results", messages.ListBody, handlers.list_results),
        _create_route("thumbnails", messages.ThumbnailsBody, handlers.get_thumbnails),
        _create_route("labels", messages.LabelsBody, handlers.set_labels),
        _create_route("undo", messages.UndoBody, lambda x: workspace.labeling.undo(x.edit_id)),
        _create_route("lost-labels", messages.LostLabelsBody, handlers.resolve_lost_labels),
        _create_route("event", messages.EventBody, handlers.name_event),
        _create_route("audit", messages.AuditBody, handlers.update_audit),
        _create_route("export", messages.ExportBody, handlers.export_file),
    ]
    errors = dict.fromkeys([EventsiftError, OSError, ValidationError], _explain_error)
    return Starlette(routes=routes, exception_handlers=errors)


def _create_route[Body: messages.Body](
    name: str, body_type: type[Body], handle: Callable[[Body], object]
) -> Route:
    async def respond(request: Request) -> Response:
        body = body_type.model_validate_json(await request.body())
        result = await run_in_threadpool(handle, body)
        return result if isinstance(result, Response) else _encode_json(result)

    return Route(f"/api/{name}", respond, methods=["POST"])


def _encode_json(value: object, status: int = 200) -> Response:
    # ASCII escapes can carry the undecodable bytes of a file name.
    return Response(json.dumps(value, allow_nan=False), status, media_type="application/json")


def _explain_error(_: Request, error: Exception) -> Response:
    message = str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        message = f"{'.'.join(map(str, first['loc'])) or 'The request'}: {first['msg']}."
    return _encode_json({"error": message}, 500 if isinstance(error, OSError) else 400)


class _Handlers:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._catalog = workspace, workspace.catalog

    def get_page(self, _: Request) -> Response:
        catalog = self._catalog
        self._workspace.media.start_thumbnail_decoders()  # They load while the page does.
        page = render_page(
            {
                "video_count": len(catalog.records),
                "has_long_videos": bool(catalog.long_indices),
                "has_text_search": catalog.features.recipe.backbone in TEXT_BACKBONES,
                "labels_name": format_name(self._workspace.labeling.file.path.name),
            },
            module=_DIRECTORY / "app.js",
            extra_style=(_DIRECTORY / "app.css").read_text("utf-8"),
            sources="media-src 'self' blob:; connect-src 'self'",
        )
        return HTMLResponse(page)

    def get_video(self, request: Request) -> Response:
        record = self._get_record(request.path_params["video"])
        if (media_type := get_media_type(record)) is None:
            raise InputError("A browser cannot play this format. Request its chunks.")
        return FileResponse(self._workspace.media.get_local_path(record), media_type=media_type)

    def get_chunk(self, request: Request) -> Response:
        record = self._get_record(request.path_params["video"])
        if (chunk_index := request.path_params["chunk"]) >= count_chunks(record):
            raise InputError(f"The video has no chunk {chunk_index}.")
        chunk = self._workspace.media.transcode_chunk(record, chunk_index)
        return Response(chunk, media_type="video/mp4")

    def get_thumbnails(self, body: messages.ThumbnailsBody) -> object:
        urls = self._workspace.media.decode_thumbnails(self._get_record(body.video), (*body.times,))
        return [{"seconds": time, "url": urls[time]} for time in body.times if time in urls]

    def list_results(self, body: messages.ListBody) -> object:
        query = body.query
        request = ListRequest(
            body.event and self._get_event(body),
            body.tab,
            self._parse_moment(query) if isinstance(query, messages.MomentBody) else query,
            list(map(self._parse_moment, body.kept)),
            body.count,
        )
        return self._workspace.lister.list_results(request)

    def set_labels(self, body: messages.LabelsBody) -> object:
        changes = [
            Change(
                self._parse_moment(x),
                x.value,
                self._parse_moment(x.previous)[1] if x.previous else None,
            )
            for x in body.changes
        ]
        event, labeling = self._get_event(body), self._workspace.labeling
        return labeling.apply_changes(event, changes, overwrite=body.overwrite)

    def resolve_lost_labels(self, body: messages.LostLabelsBody) -> None:
        self._workspace.labeling.resolve_lost_labels(restore=body.restore)

    def name_event(self, body: messages.EventBody) -> str:
        if body.event is None:
            return self._workspace.labeling.create_event(body.name)
        return self._workspace.rename_event(self._get_event(body), body.name)

    def update_audit(self, body: messages.AuditBody) -> None:
        workspace = self._workspace
        update = workspace.start_audit if body.action == "start" else workspace.extend_audit
        update(self._get_event(body))

    def export_file(self, body: messages.ExportBody) -> Response:
        event = self._get_event(body)
        with ExitStack() as stack:
            path = Path(stack.enter_context(TemporaryDirectory()), "export")
            write_export(self._workspace, body.kind, path, event, body.threshold)
            return FileResponse(path, background=BackgroundTask(stack.pop_all().close))

    def _get_event(self, body: messages.Body) -> str:
        return self._workspace.labeling.resolve_event(body.event or "")

    def _get_record(self, video: int) -> VideoRecord:
        if not 0 <= video < len(self._catalog.records):
            raise InputError(f"There is no video with the id {video}.")
        return self._catalog.records[video]

    def _parse_moment(self, body: messages.MomentBody) -> Moment:
        self._get_record(body.video)
        if body.interval is None:
            return body.video, WHOLE_VIDEO
        start, end = body.interval
        if start >= end:
            raise InputError(f"The interval's end ({end:g}) is not after its start ({start:g}).")
        return body.video, (start, end)
