"""The store through which `train`, `score` and `search` extract raw video, so that they resume."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from eventsift.encoding.filesystem import Location
from eventsift.encoding.recipe import ExternalRecipe, Recipe
from eventsift.encoding.store.reader import Store, is_store, read_recipe
from eventsift.encoding.store.writer import create_store, open_writer
from eventsift.errors import InputError
from eventsift.extraction.sampling import Sampling
from eventsift.paths import StrPath, resolve_location
from eventsift.pipeline.extractor import FeatureExtractor
from eventsift.pipeline.options import SamplingOptions
from eventsift.pipeline.recipes import check_same_recipe
from eventsift.pipeline.store_index import StoreIndex, find_store_sampling
from eventsift.pipeline.store_update import create_executor, update_store
from eventsift.progress import Monitor
from eventsift.sources.video_ref import StoredRow, VideoRef


@dataclass(frozen=True)
class CacheStore:
    """A store at `location` that is created only if there is raw video to extract."""

    location: Location
    sampling_options: SamplingOptions
    resample: bool  # whether a cached row with another sampling is stale
    monitor: Monitor

    def get_recipes(self, videos: Sequence[VideoRef]) -> dict[object, Recipe]:
        """Return the store's recipe by location, if it exists and one of `videos` needs it."""
        is_needed = not all(video.row for video in videos) and is_store(self.location)
        return {self.location: read_recipe(self.location)} if is_needed else {}

    def extract_missing_videos(
        self,
        videos: Sequence[VideoRef],
        extractor: FeatureExtractor,
        default_sampling: Sampling | None,
        *,
        require_segments: bool = True,
    ) -> list[VideoRef]:
        """Return `videos`, after extracting with `extractor` those that have no row.

        `default_sampling` applies where the options are silent, and None follows the store. Without
        `require_segments`, a cached row of format version 1 is used as it is.
        """
        missing = [video for video in videos if video.row is None]
        if not missing:
            return list(videos)
        recipe = extractor.recipe
        if isinstance(recipe, ExternalRecipe):
            kind = "labelled in part" if missing[0].is_interval else "raw video"
            recipe.raise_raw_video_error(f"{missing[0].name} is {kind}")
        create_store(self.location, recipe)
        with open_writer(self.location) as writer, ExitStack() as stack:
            # Another run may have created the store since its recipe was read.
            check_same_recipe({"This run": recipe, self.location: writer.recipe})
            if writer.recipe.has_motion and not recipe.has_motion:  # A row has all of its views.
                extractor = FeatureExtractor.from_recipe(writer.recipe, extractor.runtime)
                stack.enter_context(extractor)
            sampling = self.sampling_options.apply(
                default_sampling or find_store_sampling(writer) or Sampling()
            )
            # The intervals of one video share its row. With a cap, one might have no frame.
            uncapped_names = {v.name for v in missing if v.is_interval and sampling.max_frames}
            whole_videos = {
                v.name: v._replace(start_seconds=None, end_seconds=None) for v in missing
            }
            records = []
            for is_uncapped in {name in uncapped_names for name in whole_videos}:
                index = StoreIndex(
                    writer,
                    replace(sampling, max_frames=None) if is_uncapped else sampling,
                    resample=self.resample or is_uncapped,
                    retry=False,
                    require_segments=require_segments,
                )
                group = [v for n, v in whole_videos.items() if (n in uncapped_names) == is_uncapped]
                records += update_store(
                    index, group, create_executor(extractor), self.monitor
                ).records
            writer.commit()
            writer.remove_unused_data()  # The reader would keep all of it.
            store = Store(self.location)
        stored = {record.row_id: (i, record) for i, record in enumerate(store.read_records())}
        # This run's failure has no row, and none is ever read for it.
        rows = {r.name: StoredRow(store, *stored.get(r.row_id, (0, r))) for r in records}
        return [video if video.row else video._replace(row=rows[video.name]) for video in videos]


def get_cache_location(store: StrPath | None, output_path: Path | None) -> Location | None:
    """Return the location `store`, or else the default beside `output_path`, if there is one."""
    if store is None:
        return output_path and output_path.with_name(f"{output_path.name}.store")
    if (location := resolve_location(store)) == output_path:
        raise InputError(f"The store and the output cannot both be {location}.")
    return location


@contextmanager
def open_cache_store(
    store: StrPath | None,
    output_path: Path | None,
    sampling_options: SamplingOptions,
    monitor: Monitor,
) -> Iterator[CacheStore]:
    """Yield the cache at `get_cache_location(store, output_path)`, or else a temporary one."""
    resample = store is None or sampling_options.is_specified
    if location := get_cache_location(store, output_path):
        yield CacheStore(location, sampling_options, resample, monitor)
    else:
        with TemporaryDirectory() as directory:
            yield CacheStore(Path(directory, "store"), sampling_options, resample, monitor)
