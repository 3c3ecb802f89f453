"""Labels from TRECVID MED's JudgementMD, Ref and ClipMD tables."""

import logging
from collections.abc import Sequence
from functools import cache

from eventsift.formats import trecvid
from eventsift.formats.tables import Table
from eventsift.labels.label import Label

logger = logging.getLogger("eventsift")


def parse_trecvid_labels(
    tables: Sequence[Table], trials: trecvid.TrialIndex, other_labels: Sequence[Label]
) -> list[Label]:
    """Return the labels of `tables`, resolving TrialIDs with `trials`.

    A ClipMD clip is background unless another table or one of `other_labels` refers to it.
    """
    get_key = cache(trecvid.get_clip_key)
    clips = [(x.source, trecvid.parse_clips(x)) for x in tables if x.schema == trecvid.CLIP_MD]
    judgments = [
        (x.source, trecvid.parse_judgments(x, trials))
        for x in tables
        if x.schema != trecvid.CLIP_MD
    ]
    videos = {get_key(clip.id): clip.video for _, rows in clips for clip in rows}
    judged_pairs = {(get_key(x.clip), x.positive) for _, rows in judgments for x in rows}
    judged_pairs |= {(get_key(label.video), label.positive) for label in other_labels}
    judged_keys = {key for key, _ in judged_pairs}
    # NULL means that no event was judged, so a positive or undecided row overrides it.
    non_background_keys = {key for key, positive in judged_pairs if positive is not False}
    labels = []
    for source, rows in judgments:
        labels += [
            Label(videos.get(get_key(clip), clip), event, positive, source=source, row=row)
            for row, clip, event, positive in rows
            if positive is not None and (event or get_key(clip) not in non_background_keys)
        ]
        if count := sum(judgment.positive is None for judgment in rows):
            logger.warning("%s: related or not_sure rows, which give no label: %d", source, count)
    for source, clip_rows in clips:
        if background := [
            Label(video, None, positive=False, source=source, row=row)
            for row, clip, video in clip_rows
            if judged_keys.isdisjoint((get_key(clip), get_key(video)))
        ]:
            logger.warning("%s: unjudged clips, taken as background: %d", source, len(background))
            labels += background
    return labels
