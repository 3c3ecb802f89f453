"""Variants of the default `write_clip` video, each with one unusual property."""

import io
import struct
from functools import partial
from itertools import count

import av
import numpy as np
from PIL import Image

from tests.support.clips import draw_frame, write_clip

SECONDS, FPS = 3, 10
TIMES = [index / FPS for index in range(SECONDS * FPS)]
BT709, BT601, BT2020 = 1, 6, 9
LUMA_WEIGHTS = {BT709: (0.2126, 0.0722), BT601: (0.299, 0.114), BT2020: (0.2627, 0.0593)}
PQ, HLG = 16, 18


def make_images(size=(160, 120), transform=lambda image: image):
    return [np.ascontiguousarray(transform(draw_frame(0, time, size=size))) for time in TIMES]


def patch_bytes(path, marker, offset, replacement):
    """Write `replacement` offset `offset` from the first occurrence of `marker`."""
    data = bytearray(path.read_bytes())
    start = data.index(marker) + offset
    data[start : start + len(replacement)] = replacement
    path.write_bytes(data)
    return path


def remux(source, path, *, transform=lambda packet: None, prepare=None, **options):
    """Copy the packets of `source` to `path`. `prepare` may add streams before the video."""
    with av.open(source) as input_container, av.open(path, "w", **options) as output_container:
        extra_packets = prepare(output_container) if prepare else []
        stream = output_container.add_stream_from_template(input_container.streams.video[0])
        packets = [packet for packet in input_container.demux(video=0) if packet.size]
        output_container.mux(extra_packets)
        for packet in packets:
            transform(packet)
            packet.stream = stream
            output_container.mux(packet)
    return path


def make_tag_setter(**tags):
    def prepare(_, stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)

    return prepare


def write_rotated(path, *, degrees=0, hflip=False, vflip=False, size=(160, 120), pixel_aspect=None):
    """Write frames that are upright after a counterclockwise rotation and then a flip."""

    def invert_orientation(image):
        return np.rot90(image[:: -1 if vflip else 1, :: -1 if hflip else 1], -degrees // 90)

    def prepare(_, stream):
        stream.set_display_rotation(degrees, hflip, vflip)
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = pixel_aspect

    return write_clip(path, make_images(size, invert_orientation), prepare=prepare)


def make_yuv_frame(rgb, matrix, *, full_range=False, bits=8):
    """Convert `rgb` in [0, 1] with the standards' formulas, independently of FFmpeg."""
    red, blue = LUMA_WEIGHTS[matrix]
    luma = rgb @ [red, 1 - red - blue, blue]
    chroma = [(rgb[..., 2] - luma) / (2 - 2 * blue), (rgb[..., 0] - luma) / (2 - 2 * red)]
    black, luma_span, chroma_span = (0, 255, 255) if full_range else (16, 219, 224)
    planes = np.stack([black + luma * luma_span, *(128 + plane * chroma_span for plane in chroma)])
    planes = (planes * 2 ** (bits - 8)).round()
    frame = av.VideoFrame(rgb.shape[1], rgb.shape[0], "yuv444p" if bits == 8 else "yuv444p10le")
    for plane, levels in zip(frame.planes, planes, strict=True):
        rows = np.frombuffer(plane, np.uint8 if bits == 8 else "<u2").reshape(len(levels), -1)
        rows[:, : levels.shape[1]] = levels
    frame.color_range = 2 if full_range else 1
    return frame


def write_with_colorspace(path, matrix, *, full_range=False, codec="libx264"):
    frames = [make_yuv_frame(image / 255, matrix, full_range=full_range) for image in make_images()]
    prepare = make_tag_setter(colorspace=matrix, color_range=2 if full_range else 1)
    return write_clip(path, frames, codec=codec, pixel_format="yuv444p", prepare=prepare)


def write_untagged_hd(path):
    images = (draw_frame(0, time, size=(800, 600)) / 255 for time in range(SECONDS))
    frames = [make_yuv_frame(image, BT709) for image in images]
    return write_clip(path, frames, fps=1, pixel_format="yuv444p")


def write_wide_gamut(path, transfer):
    """Write SDR content in BT.2020 with white offset 203 nits, as BT.2408 specifies."""
    to_bt2020 = np.array(
        [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    )

    def encode_signal(image):
        light = (image / 255) ** 2.4 @ to_bt2020.T
        if transfer == PQ:
            power = (light * 203 / 10_000) ** (2610 / 16384)
            return ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)
        if transfer == HLG:
            light *= 203 / 1000
            scene = light * (light @ [0.2627, 0.678, 0.0593])[..., None] ** (-0.2 / 1.2)
            bright = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-6)) + 0.55991073
            return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
        return light ** (1 / 2.4)

    frames = [make_yuv_frame(encode_signal(image), BT2020, bits=10) for image in make_images()]
    prepare = make_tag_setter(
        colorspace=BT2020, color_primaries=BT2020, color_trc=transfer, color_range=1
    )
    return write_clip(path, frames, pixel_format="yuv444p10le", prepare=prepare, options={"crf": 4})


def write_with_alpha(path, **options):
    alpha = np.tile(np.linspace(128, 255, 160).astype(np.uint8), (120, 1))
    frames = [av.VideoFrame.from_ndarray(np.dstack([p, alpha]), "rgba") for p in make_images()]
    return write_clip(path, frames, **options)


def write_interlaced(path, **options):
    """Write a bottom field that is 0.5 s late, so that any blending is detectable."""
    images = [draw_frame(0, time, size=(640, 480)) for time in range(SECONDS)]
    for time, image in enumerate(images):
        image[1::2] = draw_frame(0, time + 0.5, size=(640, 480))[1::2]
    frames = [make_yuv_frame(image / 255, BT709) for image in images]
    prepare = make_tag_setter(colorspace=BT709)
    return write_clip(path, frames, fps=1, pixel_format="yuv422p", prepare=prepare, **options)


def write_halves(directory, suffix, *, second_size=(160, 120), second_start=None):
    """Write the video as two files. The second may have another size or start time."""
    later = TIMES[15:] if second_start is None else [second_start + t for t in TIMES[:15]]
    return (
        write_clip(directory / f"first{suffix}", make_images()[:15], times=TIMES[:15]),
        write_clip(directory / f"second{suffix}", make_images(second_size)[15:], times=later),
    )


def write_concatenated(path, **options):
    first, second = write_halves(path.parent, path.suffix, **options)
    path.write_bytes(first.read_bytes() + second.read_bytes())
    return path


def write_extradata_change(path):
    """Write an FLV file whose resolution changes, with a second codec header."""
    first, second = write_halves(path.parent, ".flv", second_size=(320, 240))
    path.write_bytes(first.read_bytes() + second.read_bytes()[13:])
    return path


def write_live_recording(path):
    """Write a first frame offset zero, and the other frames with broadcast timestamps."""
    times = [0, *(5000 + time for time in TIMES[1:])]
    return write_clip(path, make_images(), times=times, options={"bf": 0})


def write_time_shifted(path, seconds, b_frames=3, **options):
    def shift_timestamps(packet):
        ticks = round(seconds / packet.time_base)
        packet.pts, packet.dts = packet.pts + ticks, packet.dts + ticks

    source = write_clip(path.with_name("plain.mp4"), options={"bf": b_frames})
    return remux(source, path, transform=shift_timestamps, **options)


def write_edit_list(path):
    """Write a losslessly trimmed file, whose edit list hides the first 0.7 s."""
    hidden = [draw_frame(5, time) for time in TIMES[:7]]
    options = {"x264-params": "scenecut=0"}
    times = [index / FPS for index in range(-7, len(TIMES))]
    return write_clip(path, hidden + make_images(), times=times, options=options)


def write_two_edits(path):
    """Write an edit list that hides one second in the middle."""
    frames = make_images()
    frames[15:15] = [draw_frame(5, time) for time in TIMES[:10]]
    write_clip(path, frames, options={"bf": "0", "g": "12", "x264-params": "scenecut=0"})
    with av.open(path) as container:
        ticks = int(1 / container.streams.video[0].time_base)
    data = bytearray(path.read_bytes())
    (movie_ticks,) = struct.unpack_from(">I", data, data.rindex(b"mvhd") + 16)
    start, length = data.rindex(b"elst") + 8, movie_ticks * 3 // 2
    edits = [2, length, 0, 1 << 16, length, ticks * 5 // 2, 1 << 16]
    data[start : start + 16] = struct.pack(">7I", *edits)
    for box in (b"moov", b"trak", b"edts", b"elst"):
        offset = data.rindex(box) - 4
        struct.pack_into(">I", data, offset, struct.unpack_from(">I", data, offset)[0] + 12)
    path.write_bytes(data)
    return path


def write_wrong_duration(path, seconds):
    write_clip(path)
    if path.suffix == ".mkv":
        return patch_bytes(path, b"\x44\x89\x88", 3, struct.pack(">d", seconds * 1000))
    if path.suffix == ".flv":
        return patch_bytes(path, b"duration", 9, struct.pack(">d", seconds))
    if path.suffix == ".avi":
        frame_count = struct.pack("<I", round(seconds * FPS))
        return patch_bytes(patch_bytes(path, b"avih", 24, frame_count), b"strh", 40, frame_count)
    for box, offset in ((b"mvhd", 20), (b"mdhd", 20)):
        patch_bytes(path, box, offset, struct.pack(">I", round(seconds * 1000)))
    return path


def write_cover_art_first(path, *, attached):
    def add_cover(container):
        stream = container.add_stream("mjpeg", 1, width=320, height=320, pix_fmt="yuvj420p")
        if attached:
            stream.disposition = av.stream.Disposition.attached_pic
        cover = av.VideoFrame.from_ndarray(draw_frame(5, size=(320, 320)), "rgb24")
        return [*stream.encode(cover), *stream.encode()]

    return remux(write_clip(path.with_name("plain.mp4")), path, prepare=add_cover)


def write_with_audio(path, *, audio_seconds=SECONDS, audio_codec="aac", **options):
    def prepare(container, _):
        audio = container.add_stream(audio_codec, 44100, layout="mono")
        frame = av.AudioFrame.from_ndarray(
            np.zeros((1, 44100 * audio_seconds), np.float32), "fltp", "mono"
        )
        frame.sample_rate, frame.pts = 44100, 0
        container.mux([*audio.encode(frame), *audio.encode()])

    return write_clip(path, prepare=prepare, **options)


def write_latin1_tags(path):
    def prepare(container, stream):
        container.metadata["title"] = "cafX"
        stream.metadata["title"] = stream.metadata["handler_name"] = "cafX"

    path.write_bytes(write_clip(path, prepare=prepare).read_bytes().replace(b"cafX", b"caf\xe9"))
    return path


def write_letterboxed(path, rows=(0, 0), columns=(0, 0), **options):
    frames = make_images(transform=lambda image: np.pad(image, (rows, columns, (0, 0))))
    return write_clip(path, frames, **options)


def write_without_sync_samples(path):
    """Remove the stss box, which flags every frame as a keyframe."""
    return patch_bytes(write_clip(path, options={"g": "12"}), b"stss", 0, b"free")


def write_pid_change(path, *, program_id=1, codec="libx264"):
    """Write a transport stream whose second half has another PID, and maybe program or codec."""
    first = write_clip(path, make_images()[:15]).read_bytes()
    options = {"mpegts_start_pid": "300", "mpegts_service_id": str(program_id)}
    write_clip(path, make_images()[15:], codec=codec, container_options=options)
    path.write_bytes(first + path.read_bytes())
    return path


def write_padded(path, *, prefix=b"", suffix=b"", **options):
    path.write_bytes(prefix + write_clip(path, **options).read_bytes() + suffix)
    return path


def write_motion_photo(path, *, still_count=2):
    """Write the video after a larger track of stills, with the same codec."""

    def add_stills(container):
        stream = container.add_stream("libx264", 1, width=320, height=240)
        still = av.VideoFrame.from_ndarray(draw_frame(5, size=(320, 240)), "rgb24")
        packets = []
        for still.pts in range(still_count):
            packets += stream.encode(still)
        return [*packets, *stream.encode()]

    return remux(write_clip(path.with_name("plain.mp4")), path, prepare=add_stills)


def write_sei_rotation(path):
    """Write H.264 whose orientation is only in an SEI message of the first frame."""
    source = write_clip(
        path.with_name("plain.h264"), make_images(transform=np.rot90), options={"g": 8, "bf": 0}
    )
    # NAL type 6, payload type 47 (display orientation), 3 bytes: 270° counterclockwise.
    sei = bytes.fromhex("00000001 06 2f 03 180009 80")
    source.write_bytes(source.read_bytes().replace(b"\0\0\1\x65", sei + b"\0\0\1\x65", 1))
    indices = count()

    def set_timestamps(packet):
        packet.pts = packet.dts = next(indices) * packet.duration

    return remux(source, path, transform=set_timestamps)


def write_dhav(path):
    """Write H.264 in the container of Dahua recorders, for which FFmpeg has no muxer."""
    source = write_clip(path.with_name("plain.h264"), options={"bf": 0, "g": 10})
    output = io.BytesIO()
    with av.open(source) as container:
        for index, packet in enumerate(p for p in container.demux() if p.size):
            extension = bytes([0x81, 0, 0x08, FPS])  # H.264, and the frame rate
            size = 24 + len(extension) + packet.size + 8
            frame_type = 0xFD if packet.is_keyframe else 0xFC
            date = 0x614CC000 + index // FPS
            fields = (frame_type, index, size, date, index * 1000 // FPS, len(extension))
            output.write(b"DHAV" + struct.pack("<B3xIIIHBx", *fields) + extension)
            output.write(bytes(packet) + b"dhav" + struct.pack("<I", size))
    path.write_bytes(output.getvalue())
    return path


def write_animation(path, *, last_frame_seconds=1 / FPS):
    first, *rest = (Image.fromarray(image) for image in make_images())
    durations = [1000 // FPS] * len(rest) + [round(1000 * last_frame_seconds)]
    first.save(path, save_all=True, append_images=rest, duration=durations, lossless=True, method=0)
    return path


def make_writer(**options):
    return partial(write_clip, **options)


VIDEO_VARIANTS = {
    "rotated_90.mp4": partial(write_rotated, degrees=90),
    "rotated_180.mov": partial(write_rotated, degrees=180),
    "rotated_270.mp4": partial(write_rotated, degrees=270),
    "rotated_90.mkv": partial(write_rotated, degrees=90),
    "mirrored.mp4": partial(write_rotated, hflip=True),
    "flipped.mp4": partial(write_rotated, vflip=True),
    "rotated_90_mirrored.mp4": partial(write_rotated, degrees=90, hflip=True),
    "rotated_270_mirrored.mp4": partial(write_rotated, degrees=270, hflip=True),
    "rotated_with_wide_pixels.mp4": partial(
        write_rotated, degrees=90, size=(320, 120), pixel_aspect=2
    ),
    "wide_pixels.mp4": make_writer(size=(80, 120), prepare=make_tag_setter(sample_aspect_ratio=2)),
    "wide_pixels.mkv": make_writer(size=(80, 120), prepare=make_tag_setter(sample_aspect_ratio=2)),
    "wide_pixels.ts": make_writer(size=(80, 120), prepare=make_tag_setter(sample_aspect_ratio=2)),
    "bt601.mp4": partial(write_with_colorspace, matrix=BT601),
    "bt709.mp4": partial(write_with_colorspace, matrix=BT709),
    "bt601_full_range.mp4": partial(write_with_colorspace, matrix=BT601, full_range=True),
    "bt709_full_range.mp4": partial(write_with_colorspace, matrix=BT709, full_range=True),
    "bt709_full_range.mkv": partial(
        write_with_colorspace, matrix=BT709, full_range=True, codec="ffv1"
    ),
    "untagged_hd.mp4": write_untagged_hd,
    "reserved_color_tags.mp4": make_writer(
        prepare=make_tag_setter(colorspace=3, color_trc=3, color_primaries=3)
    ),
    "logarithmic_transfer_tag.mp4": make_writer(prepare=make_tag_setter(color_trc=9)),
    "ten_bit.mp4": make_writer(pixel_format="yuv420p10le"),
    "ten_bit_hevc.mp4": make_writer(codec="libx265", pixel_format="yuv420p10le"),
    "chroma_444.mp4": make_writer(pixel_format="yuv444p"),
    "chroma_422.mp4": make_writer(pixel_format="yuv422p"),
    "rgb.mkv": make_writer(codec="ffv1", pixel_format="bgr0"),
    "alpha.mov": partial(write_with_alpha, codec="qtrle", pixel_format="argb"),
    "alpha.mkv": partial(write_with_alpha, codec="ffv1", pixel_format="yuva420p"),
    "alpha.webm": partial(write_with_alpha, codec="libvpx-vp9", pixel_format="yuva420p"),
    "hlg.mov": partial(write_wide_gamut, transfer=HLG),
    "pq.mp4": partial(write_wide_gamut, transfer=PQ),
    "bt2020_standard_range.mp4": partial(write_wide_gamut, transfer=14),
    "interlaced_h264.mp4": partial(write_interlaced, options={"flags": "+ildct+ilme"}),
    "interlaced_mpeg2.mkv": partial(
        write_interlaced, codec="mpeg2video", options={"flags": "+ildct"}
    ),
    "odd_size.webm": make_writer(codec="libvpx-vp9", size=(161, 121)),
    "odd_size.mp4": make_writer(size=(163, 121), pixel_format="yuv444p"),
    "size_change.ts": partial(write_concatenated, second_size=(320, 240)),
    "size_change.flv": write_extradata_change,
    "clock_reset.ts": partial(write_concatenated, second_start=0),
    "timestamp_gap.ts": partial(write_concatenated, second_start=5000),
    "timestamp_gap.flv": write_live_recording,
    "variable_rate.mp4": make_writer(times=[0, 0.02, 0.05, 0.7, 1, 1.01, 1.02, 1.03, 1.5, 2, 2.9]),
    "variable_rate.mkv": make_writer(times=[0, 0.02, 0.05, 0.7, 1, 1.01, 1.02, 1.03, 1.5, 2, 2.9]),
    "no_timestamps.h264": make_writer(),
    "no_timestamps.hevc": make_writer(codec="libx265"),
    "no_presentation_times.avi": make_writer(),
    "negative_start.mkv": partial(
        write_time_shifted,
        seconds=-1.3,
        b_frames=0,
        container_options={"avoid_negative_ts": "disabled"},
    ),
    "late_start.mp4": partial(write_time_shifted, seconds=100),
    "late_start.mkv": partial(write_time_shifted, seconds=100),
    "clock_wraps.ts": partial(write_time_shifted, seconds=2**33 / 90_000 - 1.5),
    "edit_list.mp4": write_edit_list,
    "two_edits.mp4": write_two_edits,
    "no_duration.mkv": make_writer(container_options={"live": "1"}),
    "no_duration.flv": make_writer(container_options={"flvflags": "no_duration_filesize"}),
    **{
        f"duration_too_{name}{suffix}": partial(write_wrong_duration, seconds=seconds)
        for name, seconds in (("short", 0.5), ("long", 5000))
        for suffix in (".mp4", ".mkv", ".flv", ".avi")
    },
    "longer_audio.mp4": partial(write_with_audio, audio_seconds=9),
    "cover_art_first.mp4": partial(write_cover_art_first, attached=True),
    "unmarked_cover_art_first.mkv": partial(write_cover_art_first, attached=False),
    "latin1_tags.mp4": write_latin1_tags,
    "latin1_tags.mkv": write_latin1_tags,
    "letterbox.mp4": partial(write_letterboxed, rows=(20, 20)),
    "pillarbox.mp4": partial(write_letterboxed, columns=(80, 80)),
    "uneven_windowbox.mp4": partial(
        write_letterboxed, rows=(14, 18), columns=(30, 26), options={"g": "5"}
    ),
    "open_gop.mp4": make_writer(options={"x264-params": "open-gop=1:keyint=12:b-adapt=0"}),
    "intra_refresh.mp4": make_writer(options={"x264-params": "intra-refresh=1:keyint=10"}),
    "false_keyframes.mp4": write_without_sync_samples,
    "wrong_suffix.avi": make_writer(container_format="mp4"),
    "fragmented.mp4": make_writer(
        options={"g": "8"}, container_options={"movflags": "frag_keyframe+empty_moov"}
    ),
    **{f"h264.{suffix}": make_writer() for suffix in ("mov", "mkv", "ts", "m2ts", "flv", "3gp")},
    **{f"hevc.{suffix}": make_writer(codec="libx265") for suffix in ("mp4", "mkv", "ts")},
    **{f"vp9.{suffix}": make_writer(codec="libvpx-vp9") for suffix in ("webm", "mp4")},
    **{f"av1.{suffix}": make_writer(codec="libsvtav1") for suffix in ("webm", "mp4")},
    **{
        f"mpeg4.{suffix}": make_writer(codec="mpeg4", options={"bf": "2"})
        for suffix in ("avi", "mp4")
    },
    "pid_change.ts": write_pid_change,
    "program_change.ts": partial(write_pid_change, program_id=7),
    "pid_and_codec_change.ts": partial(write_pid_change, codec="libx265"),
    "leading_bytes.ts": partial(write_padded, prefix=b"x" * 100),
    "trailing_bytes.ts": partial(write_padded, suffix=b"x" * 100),
    "trailing_zeros.flv": partial(write_padded, suffix=bytes(100)),
    "motion_photo.mp4": write_motion_photo,
    "motion_photo.mkv": partial(write_motion_photo, still_count=3),
    "sei_rotation.mp4": write_sei_rotation,
    "recorder.dav": write_dhav,
    "animation.webp": write_animation,
    "animation.apng": write_animation,
    "camera.mjpeg": make_writer(codec="mjpeg", pixel_format="yuvj420p", fps=25),
    "http_camera.mjpg": make_writer(
        codec="mjpeg", pixel_format="yuvj420p", fps=25, container_format="mpjpeg"
    ),
    "vp8.webm": make_writer(codec="libvpx", options={"qmin": "1", "deadline": "realtime"}),
    "mpeg1.mpg": make_writer(codec="mpeg1video", fps=25),
    "mpeg2.vob": make_writer(codec="mpeg2video", fps=25, options={"bf": "2"}),
    "sorenson.flv": make_writer(codec="flv"),
    "wmv2.wmv": make_writer(codec="wmv2"),
    "motion_jpeg.avi": make_writer(codec="mjpeg", pixel_format="yuvj420p"),
    "prores.mov": make_writer(codec="prores", pixel_format="yuv422p10le"),
}
