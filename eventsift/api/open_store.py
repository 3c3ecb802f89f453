"""`open_store`: a feature store as a long-lived object."""

from eventsift.arguments import check_arguments
from eventsift.paths import StrPath
from eventsift.sources.discovery import load_feature_set
from eventsift.sources.feature_set import FeatureSet


@check_arguments
def open_store(path: StrPath) -> FeatureSet:
    """Open a feature store for reading. Later writes to the store do not change the result.

    Args:
        path: The store's directory or `s3://` URI.

    Returns:
        A mapping from each readable video's name to its features, which are read on demand. It is
        a source for `train`, `score`, `search`, `export` and `Model.score`.
    """
    return load_feature_set(path)
