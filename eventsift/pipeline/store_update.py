"""Bringing a store up to date with video files, without extracting any content twice."""

from collections import Counter, deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from eventsift.encoding.filesystem import FileIdentity, get_filesystem
from eventsift.encoding.store.schema import VideoRecord, Views
from eventsift.encoding.store.segments import get_segment_key
from eventsift.pipeline.chunks import ExtractedChunk, join_checkpoints, serialize_checkpoint
from eventsift.pipeline.extractor import FeatureExtractor
from eventsift.pipeline.local_executor import run_locally
from eventsift.pipeline.ray_executor import run_on_ray
from eventsift.pipeline.store_index import StoreIndex, stat_video
from eventsift.pipeline.tasks import Executor, ExtractionResult, ExtractionTask
from eventsift.progress import Monitor
from eventsift.sources.video_ref import VideoRef

# After this many attempts during which a file changed, the next one is accepted as it is.
MAX_VERIFIED_ATTEMPTS = 2


@dataclass
class UpdateResult:
    """The work that an update did, and each video's row or this run's failure."""

    records: list[VideoRecord] = field(default_factory=list)
    computed_count: int = 0
    reused_count: int = 0
    frame_count: int = 0


def create_executor(extractor: FeatureExtractor) -> Executor:
    """Return the executor that the runtime options of `extractor` name."""
    return partial(run_on_ray if extractor.runtime.engine == "ray" else run_locally, extractor)


def update_store(
    index: StoreIndex, videos: Sequence[VideoRef], executor: Executor, monitor: Monitor
) -> UpdateResult:
    """Extract those of `videos` that have no current row in `index`, on `executor`."""
    stale_videos = [video._replace(row=None) for video in videos if not index.is_current(video)]
    scheduler = _Scheduler(index, stale_videos)
    if stale_videos:
        with (
            monitor.track("Extracting", "videos") as update_progress,
            closing(executor(scheduler.tasks)) as batches,
        ):
            for batch in batches:
                for task, result in batch:
                    scheduler.handle_result(task, result)
                index.writer.commit_if_due()
                detail = scheduler.format_progress()
                update_progress(scheduler.finished_count, len(stale_videos), detail)
    for video in videos:
        record = scheduler.failures.get(video.name) or index.get_record(video)
        assert record is not None
        scheduler.result.records.append(record)
    return scheduler.result


@dataclass
class _Job:
    """The extraction of one video, whose `template` has its name, identity and sampling."""

    attempt: int
    template: VideoRecord
    chunk_count: int
    remaining_chunks: set[int]


class _Scheduler:
    """Turns results into rows and follow-up tasks."""

    def __init__(self, index: StoreIndex, videos: Sequence[VideoRef]) -> None:
        self._index, self._writer = index, index.writer
        self.result, self.finished_count = UpdateResult(), 0
        # The store keeps a failed video's earlier vectors, so failures are recorded here too.
        self.failures: dict[str, VideoRecord] = {}
        self._jobs: dict[str, _Job] = {}
        # By fingerprint: the files that wait for the first one with that content.
        self._duplicates: dict[str | None, list[tuple[ExtractionTask, FileIdentity]]] = {}
        self._fingerprints: dict[str, str] = {}  # by the name of that first file
        # Only a file whose size occurs twice can be a duplicate, and is hashed in a separate task.
        sizes = list(map(_get_size, videos))
        size_counts = Counter([*sizes, *index.get_reusable_sizes()])
        is_unique = [None not in size_counts and size_counts[size] == 1 for size in sizes]
        self.tasks = deque(
            ExtractionTask(video, index.sampling, chunk_index=0 if unique else None)
            for video, unique in zip(videos, is_unique, strict=True)
        )

    def handle_result(self, task: ExtractionTask, result: ExtractionResult) -> None:
        record, job = task.video.apply_name(result.chunk.record), self._jobs.get(task.video.name)
        if task.chunk_index and not (job and job.attempt == task.attempt):
            return  # Another chunk has ended this attempt.
        if record.identity is None:
            self._finish(task, record, None)
        elif task.chunk_index is None:
            self._handle_identity(task, record.identity)
        elif task.attempt < MAX_VERIFIED_ATTEMPTS and (
            result.has_changed or (job and job.template.identity != record.identity)
        ):
            if job:
                self._writer.discard_segments(get_segment_key(job.template))
            self._end_attempt(task, None)
            self.tasks.append(task._replace(chunk_index=None, attempt=task.attempt + 1))
        else:
            # A file that is being recorded keeps changing. Without an identity, its vectors are
            # never reused, and the next run recomputes them.
            if task.attempt == MAX_VERIFIED_ATTEMPTS and not job:
                record = record._replace(identity=None)
            self._add_chunk(task, job or self._start_job(task, record, result.chunk), result.chunk)

    def format_progress(self) -> str:
        """Return the frame count, and the progress within the long videos that have started."""
        text = f"{self.result.frame_count:,} frames"
        if chunk_count := sum(job.chunk_count for job in self._jobs.values()):
            remaining_count = sum(len(job.remaining_chunks) for job in self._jobs.values())
            text += f", {1 - remaining_count / chunk_count:.0%} of {len(self._jobs)} in progress"
        return text

    def _handle_identity(self, task: ExtractionTask, identity: FileIdentity) -> None:
        if self._index.reuse_cached(task.video, identity):
            self.result.reused_count += 1
            self.finished_count += 1
        elif identity.fingerprint in self._duplicates:
            self._duplicates[identity.fingerprint].append((task, identity))
        else:
            self._duplicates[identity.fingerprint] = []
            self._fingerprints[task.video.name] = identity.fingerprint
            # At the front, it runs while its download is still cached.
            self.tasks.appendleft(task._replace(chunk_index=0))

    def _start_job(self, task: ExtractionTask, record: VideoRecord, first: ExtractedChunk) -> _Job:
        """Queue the chunks after `first`, except those that an interrupted run has stored."""
        key, remaining = get_segment_key(record), set(range(first.chunk_count))
        if record.identity is None:
            self._writer.discard_segments(key)
        elif first.chunk_count > 1:
            stored = self._writer.read_checkpoints(key)
            remaining -= {index for index, count, _ in stored if count == first.chunk_count}
        indices = sorted(remaining - {0}, reverse=True)
        self.tasks.extendleft(task._replace(chunk_index=index) for index in indices)
        job = self._jobs[task.video.name] = _Job(task.attempt, record, first.chunk_count, remaining)
        return job

    def _add_chunk(self, task: ExtractionTask, job: _Job, chunk: ExtractedChunk) -> None:
        key, index = get_segment_key(job.template), task.chunk_index or 0
        self.result.frame_count += chunk.record.frame_count
        checkpoint = chunk.checkpoint
        if job.chunk_count > 1:
            checkpoint = checkpoint or serialize_checkpoint(chunk.record, None)
        if chunk.segments is not None and (checkpoint or chunk.views):
            self._writer.put_segments(key, index, job.chunk_count, chunk.segments, checkpoint)
        job.remaining_chunks.discard(index)
        if job.chunk_count == 1:
            self._finish(task, job.template, chunk.views)
        elif not job.remaining_chunks:
            checkpoints = (content for *_, content in self._writer.read_checkpoints(key))
            self._finish(task, *join_checkpoints(checkpoints, job.template, self._writer.recipe))

    def _finish(self, task: ExtractionTask, record: VideoRecord, views: Views | None) -> None:
        self._put(task.video, record, views)
        self._end_attempt(task, record if views is None else None)

    def _end_attempt(self, task: ExtractionTask, failure: VideoRecord | None) -> None:
        """Release the duplicates that wait for `task`. They share a `failure` of their content."""
        self._jobs.pop(task.video.name, None)
        fingerprint = self._fingerprints.pop(task.video.name, None)
        for duplicate, identity in self._duplicates.pop(fingerprint, []):
            if failure and failure.fingerprint == identity.fingerprint:
                self._put(duplicate.video, failure._replace(identity=identity), None)
            else:
                self._handle_identity(duplicate, identity)

    def _put(self, video: VideoRef, record: VideoRecord, views: Views | None) -> None:
        self._index.put(video, record, views)
        if views is None:
            self.failures[video.name] = video.apply_name(record)
        self.result.computed_count += views is not None
        self.finished_count += 1


def _get_size(video: VideoRef) -> int | None:
    """Return the size of the file of `video`, or None if only a request would tell it."""
    if video.file_stat or get_filesystem(video.name).is_local:
        return stat.size if (stat := stat_video(video)) else 0
    return None
