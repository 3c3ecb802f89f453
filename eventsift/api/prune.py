"""`prune`: removing the videos whose files are missing from a store."""

import logging

from eventsift.arguments import check_arguments
from eventsift.encoding.store.pruning import prune_store
from eventsift.errors import join_lines
from eventsift.paths import StrPath, resolve_location

logger = logging.getLogger("eventsift")


@check_arguments
def prune(store: StrPath, *, missing_folders: bool = False, dry_run: bool = False) -> list[str]:
    """Remove the videos whose files are missing from a store.

    Args:
        store: The feature store.
        missing_folders: Whether to remove videos also from a directory in which no stored video
            remains. By default they are kept, since the directory may be unmounted or renamed.
        dry_run: Whether to leave the store unchanged.

    Returns:
        The sorted names of the videos that were removed, or would be.
    """
    result = prune_store(
        resolve_location(store), include_missing_directories=missing_folders, dry_run=dry_run
    )
    if result.kept_directories:
        summary = (
            "Kept the videos of these directories, in which no stored video remains: they may be "
            "unmounted or renamed. --missing-folders removes them too."
        )
        logger.warning(join_lines([summary, *(f"  {path}" for path in result.kept_directories)]))
    return result.removed
