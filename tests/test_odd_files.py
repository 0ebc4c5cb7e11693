"""Files as cameras, editors and crashes leave them."""

import struct

import av
import numpy as np
import pytest
import soundfile

from helpers import error_db, lag, noisy, write
from media import decode, describe, encode
from voxsift import VoxsiftError, enhance_file
from voxsift.audio.files import read_whole


@pytest.mark.parametrize(
    "making",
    [
        "-c:v libx265 -preset ultrafast -x265-params log-level=none -tag:v hvc1 a.mp4",
        "-c:v prores -profile:v 2 a.mov",
        "-c:v prores -vf setsar=4/3 a.mov",
        "-c:v copy -aspect 16:9 a.mp4",
        "-c:v copy -c:a pcm_bluray a.m2ts",
        "-c:v copy -metadata com.android.version=14 -movflags use_metadata_tags a.mp4",
    ],
)
def test_a_video_keeps_what_players_need(ffmpeg, making):
    def facts(path):
        with av.open(str(path)) as container:
            picture = container.streams.video[0]
            android = container.metadata.get("com.android.version")
            return describe(path)[0], picture.codec_context.codec_tag, picture.sample_aspect_ratio or 1, android

    source = ffmpeg(f"-i v.mp4 -i s.wav {making}")
    assert facts(enhance_file(source)) == facts(source)


@pytest.mark.parametrize("making", ["a.ac3", "a.mp2", "a.wma", "-c:a libmp3lame a.avi"])
def test_containers_without_a_lead_in_keep_their_timing(ffmpeg, making):
    source = ffmpeg(f"-i s.wav {making}")
    before, after = (decode(path)[0] for path in (source, enhance_file(source, max_reduction_db=0)))
    assert lag(after, before) == 0
    assert error_db(after[: len(before)], before) < -15


def test_a_matroska_cover_stays_a_cover(ffmpeg):
    ffmpeg("-i v.mp4 -frames:v 1 c.jpg")
    source = ffmpeg("-i s.wav -c:a flac -attach c.jpg -metadata:s:t mimetype=image/jpeg a.mka")
    with av.open(str(enhance_file(source))) as container:
        assert container.streams.video[0].disposition & av.stream.Disposition.attached_pic


def test_a_piped_rf64_file_is_read_to_the_end(tmp_path):
    data = bytearray(write(source := tmp_path / "a.wav", noisy(), format="RF64").read_bytes())
    data[20:44] = bytes(24)
    source.write_bytes(data)
    assert soundfile.info(enhance_file(source, in_place=True)).frames == 32000


@pytest.mark.parametrize("channels", [3, 5, 6, 7, 8])
def test_vorbis_keeps_the_order_of_channels(tmp_path, channels):
    tones = 0.3 * np.sin(2 * np.pi * np.arange(48000)[:, None] / 48000 * (40 + 10 * np.arange(channels)))
    target = enhance_file(write(tmp_path / "a.wav", tones, 48000), tmp_path / "a.ogg", max_reduction_db=0)
    assert error_db(read_whole(target)[0], tones) < -15


def test_an_id3_tag_is_kept_to_the_byte(tmp_path):
    rating = b"POPM" + struct.pack(">IH", 3, 0) + b"a\0\xff"
    tag = b"ID3\3\0\0" + struct.pack(">I", len(rating)) + rating
    source = encode(tmp_path / "a.mp3", noisy(), 16000, "libmp3lame", options={"id3v2_version": "0"})
    source.write_bytes(tag + source.read_bytes())
    assert enhance_file(source).read_bytes().startswith(tag + b"\xff")
    assert len(read_whole(tmp_path / "a.clean.mp3")[0]) == 32000


@pytest.mark.parametrize(
    ("name", "codec", "spoil"),
    [
        ("a.mp3", "libmp3lame", lambda data: data + bytes(2000)),
        ("a.flac", "flac", lambda data: data[: len(data) * 9 // 10]),
        ("a.aac", "aac", lambda data: data[: len(data) * 9 // 10]),
    ],
)
def test_a_spoiled_end_costs_only_itself_but_is_not_dropped_in_place(tmp_path, name, codec, spoil):
    source = encode(tmp_path / name, noisy(48000), 48000, codec)
    source.write_bytes(spoil(source.read_bytes()))
    with pytest.warns(UserWarning, match="damaged"):
        assert len(read_whole(enhance_file(source))[0]) > 80000
    with pytest.raises(VoxsiftError, match="not replaced"):
        enhance_file(source, in_place=True)
