"""A tuned float32 script: python -m tools.benchmark_backbones.script BACKBONE CORES VIDEO...

Each core decodes its own videos and runs the reference model on them, which is faster than
parallelizing each operator. It prints the frame count, and neither encodes nor stores features.
"""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import av
import torch

# DINOv2's image size gives as many patches as eventsift's.
IMAGE_SIZES = {"xclip": 224, "siglip": 224, "dinov2": 196}
XCLIP_FRAME_COUNT = 8


def load_model(backbone: str) -> Callable[[torch.Tensor], object]:
    """Return the reference implementation of `backbone`. Only its own library is imported."""
    model: torch.nn.Module
    if backbone == "dinov2":
        import timm

        name = "vit_small_patch14_dinov2.lvd142m"
        model = timm.create_model(name, pretrained=True, img_size=IMAGE_SIZES[backbone])
    elif backbone == "siglip":
        from transformers import SiglipVisionModel

        model = SiglipVisionModel.from_pretrained("google/siglip-base-patch16-224")
    else:
        from transformers import XCLIPModel

        model = XCLIPModel.from_pretrained("microsoft/xclip-base-patch32").vision_model
    return model.eval()


def read_frames(video: str, backbone: str) -> torch.Tensor:
    """Return a frame per second of `video`, or one group for X-CLIP, resized for `backbone`."""
    size, frames = IMAGE_SIZES[backbone], list[torch.Tensor]()
    with av.open(video) as container:
        duration = (container.duration or 0) / av.time_base
        step = duration / XCLIP_FRAME_COUNT if backbone == "xclip" else 1
        for frame in container.decode(video=0):
            if (frame.time or 0) >= step * len(frames):
                pixels = frame.to_ndarray(width=size, height=size, format="rgb24")
                frames.append(torch.from_numpy(pixels))
    if backbone == "xclip":
        frames = (frames + frames[-1:] * XCLIP_FRAME_COUNT)[:XCLIP_FRAME_COUNT]
    return torch.stack(frames).permute(0, 3, 1, 2)


def main(backbone: str, core_count: str, *videos: str) -> None:
    model = load_model(backbone)

    @torch.inference_mode()
    def process_video(video: str) -> int:
        frames = read_frames(video, backbone)
        model(frames / 127.5 - 1)
        return len(frames)

    torch.set_num_threads(1)
    with ThreadPoolExecutor(int(core_count)) as executor:
        print(sum(executor.map(process_video, videos)))


if __name__ == "__main__":
    main(*sys.argv[1:])
