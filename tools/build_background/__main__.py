"""Build the background rows, and the vector of blank video, that ship with a bundled codebook.

    eventsift extract MSVD_DIRECTORY --backbone NAME --out NAME.store
    python -m tools.build_background NAME.store

clips.txt lists the clips, from MSVD (Chen and Dolan, 2011). They were chosen by eye: none shows an
action of the UCF101 or HMDB51 benchmarks, and no topic has more than a seventh of them.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import eventsift
from eventsift.encoding.background import BACKGROUND_DIRECTORY, serialize_background
from eventsift.encoding.recipe import Recipe
from eventsift.pipeline.options import RuntimeOptions

CLIP_LIST = Path(__file__).with_name("clips.txt")
# The RGB color of each blank clip, and the standard deviation of its sensor noise.
BLANK_CLIPS = (
    ((0, 0, 0), 0),
    ((255, 255, 255), 0),
    ((128, 128, 128), 0),
    ((0, 0, 255), 0),
    ((128, 128, 128), 8),
)
BLANK_SHAPE = (1, 240, 320, 1)


def extract_blank_vectors(recipe: Recipe) -> dict[str, NDArray[np.float32]]:
    """Return the mean vector of `BLANK_CLIPS` in each view of `recipe` but motion."""
    noise = np.random.default_rng(0).standard_normal(BLANK_SHAPE)
    frames = [(color + std * noise).clip(0, 255).astype(np.uint8) for color, std in BLANK_CLIPS]
    recipe = recipe.remove_motion()
    with eventsift.FeatureExtractor.from_recipe(recipe, RuntimeOptions()) as extractor:
        clips = list(map(extractor.extract, frames))
    return {k: np.mean([clip[k] for clip in clips], 0, np.float32) for k in recipe.view_sizes}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tools.build_background", description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("store", type=Path, help="a store with the clips")
    parser.add_argument("--clips", type=Path, default=CLIP_LIST, help="file names, less suffixes")
    parser.add_argument("--out", type=Path, default=BACKGROUND_DIRECTORY, help="a directory")
    options = parser.parse_args(argv)
    features, clips = eventsift.open_store(options.store), options.clips.read_text().split()
    indices = {Path(name).stem: index for index, name in enumerate(features.names)}
    if missing := [clip for clip in clips if clip not in indices]:
        parser.error(f"{options.store} lacks {len(missing)} of the clips, such as {missing[0]}")
    views = features.select(indices[clip] for clip in clips).read_views()
    blank_vectors = extract_blank_vectors(features.recipe)
    for name, content in serialize_background(features.recipe, views, blank_vectors).items():
        (options.out / name).write_bytes(content)
        print(f"{options.out / name}: {len(clips)} rows, {len(content):,} bytes")


if __name__ == "__main__":
    main()
