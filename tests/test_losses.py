"""An output has all that its input had, or the audit names the difference."""

import gc
import os
import struct
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from mutagen import apev2, id3, mp4

from helpers import error_db, lag, noisy, write
from media import add_tags, decode, describe, encode, jpeg, packets, rewrite, samples, tags_of
from voxsift import VoxsiftError, enhance_file
from voxsift.audio import files

CODECS = {
    "a.flac": "flac",
    "a.oga": "flac",
    "a.opus": "libopus",
    "a.mp3": "libmp3lame",
    "a.m4a": "aac",
    "a.wv": "wavpack",
    "a.wma": "wmav2",
    "a.aac": "aac",
    "a.ac3": "ac3",
}


def make(path, sound=None, rate=48000):
    sound = noisy(rate, 1) if sound is None else sound
    if path.name not in CODECS:
        return write(path, sound, rate)
    return encode(path, sound, rate, CODECS[path.name], bit_rate=64000)


def whole(source, name=None, **wishes):
    target, losses, _ = rewrite(source, name, **wishes)
    assert losses == []
    return target


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))
    return path


@pytest.mark.parametrize(
    ("container", "subtype", "field", "stated"),
    [
        ("WAV", "PCM_16", b"data", struct.pack("<I", 6400)),
        ("WAVEX", "PCM_24", b"data", struct.pack("<I", 6401)),
        ("WAV", "ULAW", b"data", struct.pack("<I", 0)),
        ("RF64", "FLOAT", b"ds64", struct.pack("<IQQQ", 28, 6500, 6400, 1600)),
        ("AIFF", "PCM_24", b"SSND", struct.pack(">I", 6008)),
        ("CAF", "PCM_16", b"data", struct.pack(">q", 6404)),
        ("AU", "PCM_16", b".snd\0\0\0\x18", struct.pack(">I", 6400)),
    ],
)
def test_a_length_that_is_too_short_is_read_past(tmp_path, container, subtype, field, stated):
    source = write(tmp_path / "a", noisy(), format=container, subtype=subtype)
    expected, (before, after) = soundfile.read(source)[0], source.read_bytes().split(field, 1)
    source.write_bytes(before + field + stated + after[len(stated) :])
    np.testing.assert_array_equal(soundfile.read(whole(source))[0], expected)


def test_a_wav_file_with_a_short_header_is_cleaned_in_place_and_keeps_the_chunks_at_its_end(tmp_path):
    chunk = b"iXML" + struct.pack("<I", 4) + b"<a/>"
    source = edit(write(tmp_path / "a.wav", noisy()), lambda data: data[:40] + bytes([0, 9, 0, 0]) + data[44:] + chunk)
    with pytest.warns(UserWarning, match=r"states 0\.07 s, but all 2\.00 s"):
        assert soundfile.info(enhance_file(source, in_place=True)).frames == 32000
    assert source.read_bytes().endswith(chunk)


@pytest.mark.parametrize(
    "junk", [b"Recorded on Tuesday. " * 50, np.random.default_rng(0).bytes(1000), b"?" * 9], ids=len
)
def test_bytes_after_a_wav_file_are_not_taken_for_sound(tmp_path, junk):
    target, losses, _ = rewrite(edit(write(tmp_path / "a.wav", noisy()), lambda data: data + junk))
    assert soundfile.info(target).frames == 32000
    assert f"{len(junk)} bytes" in losses[0]


def test_a_transport_stream_keeps_its_name(ffmpeg):
    assert "Télé 1".encode() in whole(ffmpeg("-i s.wav -metadata 'service_name=Télé 1' a.ts")).read_bytes()


def test_bw64_stays_bw64_and_its_chunks_stay_where_they_were(tmp_path):
    before, after = b"bext" + struct.pack("<I", 602) + b"Take".ljust(602), b"axml" + struct.pack("<I", 4) + b"<a/>"
    source = write(tmp_path / "a.wav", noisy(), format="RF64")
    edit(source, lambda data: b"BW64" + data[4:].replace(b"data", before + b"data", 1) + after)
    result = whole(source).read_bytes()
    assert (result[:4], result[-12:], result.index(before) < result.index(b"data")) == (b"BW64", after, True)
    assert int.from_bytes(result[20:28], "little") == len(result) - 8
    np.testing.assert_array_equal(decode(tmp_path / "out-a.wav")[0], decode(source)[0])


@pytest.mark.parametrize(
    ("name", "making"),
    [
        ("a.ogg", "-i v.mp4 -i s.wav -c:v libtheora -metadata:s:v title=P -metadata:s:a title=S"),
        ("a.m4a", "-i v.mp4 -i s.wav -c:v copy"),
        ("a.mka", "-i s.wav -i t.srt -map 0 -map 1 -c:a flac -c:s srt -attach t.srt -metadata:s:t mimetype=text/plain"),
        ("a.mp4", "-i s.wav -map 0 -map 0 -metadata:s:a:0 title=Mic -metadata:s:a:1 title=Game"),
        (
            "a.mov",
            "-i v.mp4 -i s.wav -c:v copy -metadata title=T -metadata location=+48.8+002.3/ -timecode 01:00:00:00",
        ),
        ("a.webm", "-i v.mp4 -i s.wav -c:v copy -c:a libopus -f matroska"),
        ("b.mp4", "-i v.mp4 -i s.wav -c:v copy -c:a pcm_mulaw -f mov"),
        ("a.au", "-i s.wav -metadata title=Annotation"),
        ("a.caf", "-i s.wav -c:a alac -metadata mood=calm"),
    ],
)
def test_content_decides_what_is_kept(ffmpeg, name, making):
    def facts(path, own=("encoder", "duration", "compatible_brands")):
        with av.open(str(path)) as container:
            described = [container.metadata, *(stream.metadata for stream in container.streams)]
            tags = [{k: v for k, v in tags.items() if k.lower() not in own} for tags in described]
            copied = [bytes(packet) for packet in container.demux() if packet.stream.type != "audio"]
            return describe(path)[0], tags, sorted(copied), [stream.data for stream in container.streams.attachments]

    source = ffmpeg(f"{making} {name}")
    before = facts(source)
    assert facts(enhance_file(source, in_place=True)) == before


@pytest.mark.parametrize("name", ["a.flac", "a.oga", "a.ogg", "a.opus", "a.mp3", "a.m4a", "a.wv", "a.wma", "a.wav"])
@pytest.mark.parametrize("size", [32, 400])
def test_tags_are_kept_as_they_were_and_the_audit_sees_if_they_are_not(tmp_path, monkeypatch, name, size):
    source = add_tags(make(tmp_path / name), jpeg(size))
    target = whole(source)
    assert tags_of(target) == tags_of(source)
    assert error_db(samples(target)[:40000], samples(source)[:40000]) < -10
    monkeypatch.setattr(files, "carry_over", lambda source, target: None)
    assert any("left out" in loss for loss in rewrite(source)[1])


@pytest.mark.parametrize("name", ["a.mp3", "a.aac", "a.flac", "a.wav"])
def test_loose_tags_at_both_ends_are_kept(tmp_path, name):
    source, ape, front = make(tmp_path / name), apev2.APEv2(), id3.ID3()
    expected, size = samples(source), source.stat().st_size
    ape["Title"] = "Ape"
    ape.save(source)
    end = source.read_bytes()[size:] + b"TAGOld".ljust(128, b"\0")
    front.add(id3.TIT2(3, "New"))
    front.save(edit(source, lambda data: data + end[-128:]), v1=1)
    end = source.read_bytes()[-len(end) :]
    target = whole(source)
    assert (id3.ID3(target)["TIT2"], target.read_bytes()[-len(end) :]) == ("New", end)
    np.testing.assert_array_equal(samples(source), expected)


def test_a_sphere_header_is_kept(tmp_path):
    source = write(tmp_path / "a.sph", noisy(), format="NIST")
    edit(source, lambda data: data[:1024].replace(b"end_head", b"speaker_id -s3 a01\nend_head")[:1024] + data[1024:])
    target = whole(source)
    assert b"\nspeaker_id -s3 a01\n" in target.read_bytes()
    np.testing.assert_array_equal(soundfile.read(target)[0], soundfile.read(source)[0])


def test_apples_gapless_tag_describes_the_new_encoding(tmp_path):
    file, name = mp4.MP4(source := make(tmp_path / "a.m4a")), "----:com.apple.iTunes:iTunSMPB"
    file[name] = [mp4.MP4FreeForm(b" 00000000 00000840 00000000 000000000000B740 00000000")]
    file.save()
    target = whole(source)
    assert lag(decode(target)[0], decode(source)[0]) == 0
    assert [int(field, 16) for field in mp4.MP4(target)[name][0].split()[1:4:2]] == [1024, len(samples(source))]


def test_another_format_names_what_it_has_no_room_for(tmp_path):
    source = add_tags(make(tmp_path / "a.mp3"), jpeg())
    assert rewrite(source, "b.flac")[1] == ["the tag 'POPM' is left out or changed"]
    assert "stream 1 (cover) is left out" in rewrite(source, "b.wav")[1]
    assert rewrite(write(tmp_path / "a.wav", noisy(), 96000), "b.mp3")[1] == ["stream 0 changes from 96000 to 48000 Hz"]


@pytest.mark.parametrize(("codec", "name"), [("truehd -strict -2", "a.mkv"), ("tta", "a.mka")])
def test_a_lossless_codec_that_cannot_be_written_becomes_another(ffmpeg, codec, name):
    source = ffmpeg(f"-i s.wav -c:a {codec} {name}")
    target, losses, _ = rewrite(source)
    assert losses == [f"stream 0 changes from {codec.split()[0]}, which cannot be written, to flac"]
    np.testing.assert_array_equal(samples(target), samples(source))


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s32le"), ("a.mka", "pcm_s32le"), ("a.wv", "wavpack")])
def test_32_bit_integers_stay_and_bits_that_are_lost_are_named(tmp_path, ffmpeg, name, codec):
    write(tmp_path / "fine.wav", noisy().astype(float) / 3, subtype="PCM_32")
    source = ffmpeg(f"-i fine.wav -c:a {codec} {name}")
    target, losses, _ = rewrite(source)
    assert losses == ["its samples have more than 24 bits of precision, and keep 24"]
    whole(target)
    assert "stream 0 changes from 32-bit integers to 24-bit integers" in rewrite(source, "b.flac")[1]


@pytest.mark.parametrize("name", ["a.ogg", "a.opus", "a.flac", "a.wv", "a.mp3", "a.aac", "a.ac3", "a.m4a"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_sound_after_a_hole_keeps_its_time(tmp_path, name):
    source = make(tmp_path / name, np.random.default_rng(0).normal(0, 0.1, 5 * 48000))
    expected, middle = samples(source)[:, 0], source.stat().st_size // 2
    edit(source, lambda data: data[:middle] + bytes(1500) + data[middle + 1500 :])
    target, losses, _ = rewrite(source)
    assert "damaged" in losses[0]
    late = lag(samples(target)[190000:230000, 0], expected[190000:230000])
    assert abs(late) <= 1024 * (name == "a.aac")  # only their size tells how long its lost frames were
    before = source.read_bytes()
    with pytest.raises(VoxsiftError, match=r"not replaced.*damaged"):
        enhance_file(source, in_place=True, method="mmse-ggp")
    assert source.read_bytes() == before


@pytest.mark.parametrize(("name", "kind"), [("a.mp4", b"gpmd"), ("a.mp4", b"rtmd"), ("a.mov", b"mebx")])
def test_a_cameras_data_and_timecode_tracks_are_kept(tmp_path, ffmpeg, name, kind):
    with av.open(ffmpeg("-i v.mp4 -i s.wav -c:v copy b.mp4")) as film, av.open(tmp_path / "c.mp4", "w") as output:
        streams, data = [*map(output.add_stream_from_template, film.streams)], output.add_data_stream("bin_data")
        for i in range(3):
            packet = av.Packet(b"motion, reading %d" % i * 2)
            packet.stream, packet.time_base, packet.pts, packet.dts, packet.duration = data, Fraction(1, 4), i, i, 1
            output.mux(packet)
        for packet in (packet for packet in film.demux() if packet.size):
            packet.stream = streams[packet.stream.index]
            output.mux(packet)
    source = ffmpeg("-i c.mp4 -map 0 -c copy -timecode 02:00:00:00 d.mp4").rename(tmp_path / name)
    brand = b"ftypqt  " if name == "a.mov" else b"ftypisom"
    target = whole(edit(source, lambda data: data.replace(b"gpmd", kind).replace(b"ftypisom", brand)))
    assert [packets(target, "data", i) for i in (0, 1)] == [packets(source, "data", i) for i in (0, 1)]
    with av.open(target) as result:
        assert (result.streams[0].metadata["timecode"], kind in target.read_bytes()) == ("02:00:00:00", True)
    assert packets(whole(source, "b.m4v"), "data") == packets(source, "data")


def test_a_data_stream_that_is_left_out_is_named(ffmpeg):
    source = ffmpeg("-i v.mp4 -i s.wav -c:v copy -timecode 02:00:00:00 a.mov")
    assert "(data) is left out" in " ".join(rewrite(source, "a.mkv")[1])


@pytest.mark.parametrize("flags", ["faststart", "frag_keyframe+empty_moov", "0"])
def test_an_mp4_file_starts_as_fast_as_it_did(ffmpeg, flags):
    target = whole(source := ffmpeg(f"-i v.mp4 -i s.wav -c:v copy -metadata title=T -movflags {flags} a.mp4"))
    assert (target.read_bytes().index(b"moov") < target.read_bytes().index(b"mdat")) == (flags != "0")
    assert [data for _, data in packets(target, "video")] == [data for _, data in packets(source, "video")]


def test_matroskas_repeated_tags_and_its_chapters_are_kept_to_the_byte(tmp_path, ffmpeg):
    (tmp_path / "m.txt").write_text(
        ";FFMETADATA1\nartist=A\nartisx=B\n[CHAPTER]\nTIMEBASE=1/10\nSTART=1\nEND=5\ntitle=C\n"
    )
    source = ffmpeg("-i v.mp4 -i s.wav -i m.txt -map_metadata 2 -metadata:s:a mood=calm -write_crc32 0 -c:v copy a.mkv")
    data = edit(source, lambda data: data.replace(b"ARTISX", b"ARTIST").replace(b"\x83und", b"\x83deu")).read_bytes()
    result, end = whole(source).read_bytes(), data.index(b"\x43\x7c\x83deu") + 6
    assert (result.count(b"ARTIST"), data[data.rindex(b"\x10\x43\xa7\x70") : end] in result) == (2, True)


def test_the_region_of_a_matroska_tracks_language_is_named(ffmpeg):
    source = ffmpeg("-i s.wav -metadata:s:a title=123456 -write_crc32 0 a.mka")
    edit(source, lambda data: data.replace(b"\x53\x6e\x86123456", b"\x22\xb5\x9d\x85pt-BR"))
    assert rewrite(source)[1] == ["the language 'pt-BR' is left out or changed"]


def test_the_wav_chunks_within_a_wavpack_file_are_named(tmp_path):
    header = b"RIFF\0\0\0\0WAVEbext\4\0\0\0takedata\0\1\0\0"
    data = make(tmp_path / "a.wv").read_bytes()
    size = struct.pack("<I", int.from_bytes(data[4:8], "little") + 2 + len(header))
    (tmp_path / "a.wv").write_bytes(data[:4] + size + data[8:32] + b"\x21\x10" + header + data[32:])
    assert rewrite(tmp_path / "a.wv")[1] == ["the chunk 'bext' is left out or changed"]


def test_sound_that_an_edit_list_hides_is_named(ffmpeg):
    ffmpeg("-i v.mp4 -i s.wav -c:v copy a.mp4")
    assert "stored but not played" in rewrite(ffmpeg("-ss 0.6 -i a.mp4 -c copy b.mp4"))[1][0]


@pytest.mark.parametrize("jump", [0, 100])
def test_joined_transport_streams_are_cleaned_in_sync(ffmpeg, jump):
    first, second = (
        ffmpeg(f"-i v.mp4 -i s.wav -c:v copy -c:a aac -output_ts_offset {t}") for t in ("0 a.ts", f"{jump} b.ts")
    )
    sound, start = decode(first)
    early = packets(first, "video")[0][0] - start
    target = whole(edit(first, lambda data: data + second.read_bytes()))
    pictures, (joined, start) = packets(target, "video"), decode(target)
    assert [data for _, data in pictures] == [data for _, data in packets(first, "video")]
    again = start + (48000 + lag(joined[48000:], sound)) / 48000
    assert abs(pictures[25][0] - again - early) < 0.03
    assert again - start < 1.2


def test_one_wrong_timestamp_adds_no_silence(ffmpeg):
    source = ffmpeg("-i v.mp4 -i s.wav -c:v copy a.ts")
    length, data = len(samples(source)), bytearray(source.read_bytes())
    data[data.index(b"\0\0\1\xc0", len(data) // 2) + 10] += 8  # six minutes late
    source.write_bytes(data)
    target, losses, _ = rewrite(source)
    assert (len(samples(target)), losses) == (length, ["its clock is damaged, so its streams may be out of sync"])


@pytest.mark.parametrize("rate", [48000, 16000])
def test_every_link_of_a_chained_ogg_file_is_cleaned(tmp_path, rate):
    second = write(tmp_path / "b.ogg", noisy(rate, 1), rate).read_bytes()
    target, losses, _ = rewrite(edit(make(tmp_path / "a.ogg"), lambda data: data + second))
    assert abs(soundfile.info(target).frames - 96000) < 1024
    assert [loss[:46] for loss in losses] == ["its sample rate changes from 48000 to 16000 Hz"] * (rate != 48000)


def test_the_bit_rate_is_measured_where_the_header_has_none_or_a_wrong_one(tmp_path, ffmpeg):
    note = encode(tmp_path / "a.opus", noisy(48000), 48000, "libopus", bit_rate=16000)
    paused = encode(tmp_path / "b.opus", np.r_[noisy(48000), np.zeros(96000)], 48000, "libopus", bit_rate=64000)
    movie = ffmpeg("-i v.mp4 -i s.wav -b:a 24k a.wmv")
    edit(movie, lambda data: data.replace(struct.pack("<II", 48000, 3000), struct.pack("<II", 48000, 16)))
    assert struct.pack("<II", 48000, 16) in movie.read_bytes()
    for source in (note, paused, movie):
        assert 0.8 < whole(source).stat().st_size / source.stat().st_size < 1.35


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the size of files as Linux does")
@pytest.mark.parametrize("name", ["a.ogg", "a.wav", "a.flac", "a.m4a"])
@pytest.mark.parametrize("lacking", [1, 300, 4000])
def test_a_disk_that_fills_at_the_end_is_an_error(tmp_path, name, lacking):
    import resource

    source, limits = make(tmp_path / name), resource.getrlimit(resource.RLIMIT_FSIZE)
    size = whole(source).stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - lacking, limits[1]))
    try:
        with pytest.raises(VoxsiftError, match="File too large"):
            rewrite(source)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads as Linux lists them")
@pytest.mark.parametrize("name", ["a.flac", "a.mp3", "a.ogg"])
def test_no_thread_or_filter_graph_outlives_the_call(tmp_path, name):
    source = add_tags(make(tmp_path / name), jpeg())
    gc.collect()
    gc.disable()  # collecting would end them, and a forked child would hang there
    try:
        threads = set(os.listdir("/proc/self/task"))  # noqa: PTH208
        whole(source)
        assert set(os.listdir("/proc/self/task")) <= threads  # noqa: PTH208
        assert not any(type(thing) is av.filter.Graph for thing in gc.get_objects())
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.m4a", "a.ogg", "a.opus", "a.wma"])
def test_what_the_user_asks_for_is_no_loss(tmp_path, name):
    source, sound = add_tags(make(tmp_path / name, noisy(48000, 2, 2)), jpeg()), noisy(24000).astype(np.float32)
    lossy = name not in ("a.wav", "a.flac")
    target = whole(source, signals=[[sound[:, None]]], rate=24000, channels=1, bitrate=40 if lossy else None)
    track = files.open_recording(target).tracks[0]
    assert (track.rate, track.channels, lag(samples(target)[:, 0], sound)) == (24000, 1, 0)
    assert tags_of(target) == tags_of(source)
    if lossy:
        assert 30 < sum(len(data) for _, data in packets(target, "audio")) * 8 / 2000 < 52


@pytest.mark.parametrize(
    ("name", "wishes", "cause"),
    [
        ("b.wav", {"bitrate": 64}, "only for a lossy format"),
        ("b.flac", {"bitrate": 64}, "only for a lossy format"),
        ("b.opus", {"bitrate": 2000}, "opus cannot hold mono sound at 48000 Hz and 2000 kb/s"),
        ("b.mp3", {"bitrate": -1}, "must be from"),
        ("b.mp3", {"rate": 96000}, "mp3 holds only 8000, 11025"),
    ],
)
def test_what_a_format_cannot_do_is_refused(tmp_path, name, wishes, cause):
    with pytest.raises(VoxsiftError, match=cause):
        rewrite(make(tmp_path / "a.wav"), name, **wishes)


@pytest.mark.parametrize(("name", "kind"), [("b.wav", "float"), ("b.flac", "integer"), ("b.mp3", "lossy")])
def test_clipping_is_told(tmp_path, name, kind):
    source = write(tmp_path / "a.wav", np.r_[noisy(), 2, -1.5, 1, -1], subtype="FLOAT")
    assert rewrite(source, name)[2] == ["2 samples were clipped, the highest by 6.0 dB"] * (kind == "integer")
    recording = files.open_recording(source)
    assert files.coding(recording, recording.tracks[0], name[1:]) == kind


@pytest.mark.parametrize(("rate", "bitrate"), [(16000, 160), (48000, 64), (48000, 192), (48000, 224), (48000, 320)])
def test_mp3_keeps_its_level(tmp_path, rate, bitrate):
    tone = 0.3 * np.sin(2 * np.pi * 300 / rate * np.arange(rate // 2))
    result = samples(whole(write(tmp_path / "a.wav", tone, rate), "b.mp3", bitrate=bitrate))
    assert result.std() == pytest.approx(tone.std(), rel=0.005)


def test_content_tells_what_is_audio(tmp_path):
    (tmp_path / "text.wav").write_text("Hello")
    make(tmp_path / "a.flac").rename(tmp_path / "sound.profile")
    found = [files.is_audio(tmp_path / name) for name in ("sound.profile", "text.wav", "missing.wav", "")]
    assert found == [True, False, False, False]


@pytest.mark.parametrize("seed", range(int(os.environ.get("VOXSIFT_SEEDS", "80"))))
def test_any_file_keeps_all_that_it_holds_or_the_audit_says_what_it_does_not(tmp_path, seed):
    random = np.random.default_rng(seed)
    pick = random.choice
    name = pick([*CODECS, "a.wav", "a.aiff", "a.ogg", "a.mp4", "a.mov", "a.mkv", "a.webm", "a.avi", "a.ts"])
    sound, source = random.normal(0, 0.1, (random.integers(30000, 60000), random.integers(1, 3))), tmp_path / name
    if codec := {"mp4": "aac", "mov": "alac", "mkv": "flac", "webm": "libopus", "avi": "pcm_s16le", "ts": "mp2"}.get(
        name[2:]
    ):
        tags = {"title": f"Seed {seed}"} if name != "a.ts" else {}
        encode(source, sound, 48000, codec, tags=tags, video=random.random() < 0.6, tracks=random.integers(1, 3))
    else:
        make(source, sound)
    if tagged := name not in ("a.aac", "a.ac3", "a.mkv", "a.webm", "a.avi", "a.ts") and random.random() < 0.8:
        add_tags(source, jpeg(int(pick([16, 64, 400]))), "x" * random.integers(1, 600), random.integers(1, 4))

    def holdings(path):
        with av.open(str(path)) as container:
            pictures = sorted(bytes(packet) for packet in container.demux() if packet.stream.type == "video")
        lengths = [sum(map(len, track.blocks())) for track in files.open_recording(path).tracks]
        form, tags = describe(path)
        form["streams"].sort()
        return (form, pictures, tags_of(path) if tagged else tags.get("title")), lengths

    data, harm = source.read_bytes(), pick(["none", "none", "hole", "junk", "twice"])
    (expected, lengths), at, size = (
        holdings(source),
        int(len(data) * random.uniform(0.6, 0.9)),
        random.integers(500, 3000),
    )
    if harm != "none":
        hole = data[:at] + bytes(size) + data[at + size :]
        source.write_bytes({"hole": hole[: len(data)], "junk": data + random.bytes(size), "twice": data * 2}[harm])
    try:
        target, losses, _ = rewrite(source)
    except VoxsiftError:
        assert harm != "none"
        return
    if harm == "none" or not losses:
        assert losses == []
        found, new_lengths = holdings(target)
        if harm == "hole":  # which may have fallen on a tag or a picture
            expected = holdings(source)[0]
        if harm == "twice":
            found, expected, lengths = found[::2], expected[::2], [2 * length - 2048 for length in lengths]
        if harm == "junk":  # which may be taken for samples, but must not vanish
            assert sum(new_lengths) > sum(lengths) + size // 8 or source.read_bytes()[-size:] in target.read_bytes()
        assert found == expected
        assert all(new >= old for new, old in zip(new_lengths, lengths, strict=True))
