"""Write the files that pin a release: run it with that release installed.

    python write_fixtures.py WORK_DIRECTORY OUTPUT_DIRECTORY

Stores record the paths of their videos, so WORK_DIRECTORY must be a neutral one, such as /data.
"""

import json
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import av
import numpy as np
from PIL import Image

import eventsift

EVENTS = ("checks", "stripes")
QUIET = {"progress": False}
EXACT = {"precision": "float32", "progress": False}


def draw_frame(kind, seed, second):
    rng = np.random.default_rng(seed)
    colors = rng.integers(0, 256, (*rng.integers(2, 30, 2), 3), np.uint8)
    resampling = rng.choice([Image.Resampling.NEAREST, Image.Resampling.BICUBIC])
    pixels = np.roll(Image.fromarray(colors).resize((96, 96), resampling), 9 * second, axis=1)
    if kind not in EVENTS:
        return pixels
    y, x = np.mgrid[:96, :96] + 3 * second + seed
    pattern = (x // 8 + (y // 8 if kind == "checks" else 0)) % 2
    return (pixels // 2 + 120 * pattern[..., None]).astype(np.uint8)


def write_video(path, kind, seed, frame_count=2):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 1, width=96, height=96, pix_fmt="yuv420p")
        for second in range(frame_count):
            frame = av.VideoFrame.from_ndarray(draw_frame(kind, seed, second), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_fixtures(work):
    videos, more_videos, scenes = (work / name for name in ("videos", "more", "scenes"))
    for seed, kind in enumerate([*EVENTS] * 2 + ["background"] * 2 + ["unlabeled"]):
        write_video(videos / kind / f"{seed}.mp4", kind, seed)
    (videos / "unlabeled/broken.mp4").write_text("not a video")
    for seed in range(10, 23):
        write_video(more_videos / f"{seed}.mp4", (*EVENTS, None)[seed % 3], seed, frame_count=1)
    for seed in range(100, 320):
        write_video(scenes / f"{seed}.mp4", None, seed, frame_count=1)

    store, compressed = work / "videos.store", work / "compressed.store"
    eventsift.extract(videos, out=store, **EXACT)
    eventsift.extract(more_videos, out=work / "more.store", **EXACT)
    eventsift.compress([store, work / "more.store"], out=compressed, **QUIET)
    eventsift.codebook(scenes, out=work / "scenes.codebook", **QUIET)
    for rule in ("centred", "paper"):
        eventsift.train(store, out=work / f"{rule}.model", rule=rule, **QUIET)
    # An interval label leaves a row of its own in the store.
    labels = work / "labels.csv"
    labels.write_text(f"video,event,start_seconds,end_seconds\n{videos}/checks/0.mp4,checks,0,1\n")
    eventsift.train(store, labels=labels, out=work / "interval.model", store=store, **EXACT)


def compute_expected(work, names):
    expected = {"info": {}, "scores": {}}
    for name in names:
        expected["info"][name] = asdict(eventsift.info(work / name))
    for model in ("centred.model", "paper.model"):
        for store in ("videos.store", "compressed.store"):
            scores = eventsift.score(work / model, work / store, **QUIET)
            expected["scores"][f"{model} {store}"] = {
                "videos": scores.videos,
                "events": scores.events,
                "values": scores.values.tolist(),
                "detected": scores.detected.tolist(),
            }
    return expected


def main(work, output):
    write_fixtures(work)
    stores = ("videos.store", "compressed.store")
    files = ("scenes.codebook", "centred.model", "paper.model")
    for name in (*stores, "videos"):
        shutil.copytree(work / name, output / name)
    for name in files:
        shutil.copy(work / name, output)
    expected = compute_expected(work, (*stores, *files))
    (output / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
