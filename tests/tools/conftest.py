import pytest

from tools.common.corpus import Corpus

EVENTS = "abc"
# (split, label, source video): each source video of an event gives two clips.
CLIPS = [
    *((s, e, f"{s}{e}{i // 2}") for s in ("train", "test") for e in EVENTS for i in range(20)),
    *(("concepts", name, f"{name}{i}") for name in "de" for i in range(4)),
    *(("web", "", f"web{i}") for i in range(12)),
]


@pytest.fixture
def corpus(tmp_path):
    """A corpus that has its two tables, but no video files."""
    paths = [f"{split}/{label}/{row}.mp4" for row, (split, label, _) in enumerate(CLIPS)]
    clips = [",".join([path, *clip]) for path, clip in zip(paths, CLIPS, strict=True)]
    (tmp_path / "videos.csv").write_text("\n".join(["path,part,label,source_video", *clips]))
    tasks = [
        f"{shot_count},0,{event},{paths[20 * event_index + 2 * i]},{label}"
        for shot_count in (1, 6)
        for event in EVENTS
        for event_index, other in enumerate(EVENTS)
        for label, count in [("positive", shot_count) if other == event else ("negative", 6)]
        for i in range(count)
    ]
    (tmp_path / "tasks.csv").write_text("\n".join(["shots,draw,event,path,label", *tasks]))
    return Corpus.read(tmp_path)
