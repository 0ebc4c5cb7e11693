"""The same file, only cleaner."""

import struct
import subprocess
import tracemalloc
import warnings

import av
import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

import voxsift
from helpers import ALL_METHODS, error_db, example, lag, names, noisy, write
from media import decode, describe, encode, needs_ffmpeg, packets
from voxsift import VoxsiftError, enhance_file
from voxsift.audio import uncompressed
from voxsift.audio.files import read_whole
from voxsift.engine.samples import to_float
from voxsift.evaluation.scores import si_sdr
from voxsift.jobs.profiles import learn_files

TAGS = {"title": "Café <b>", "artist": "Ünï"}


@pytest.mark.parametrize(
    ("name", "container", "subtype", "endian"),
    [
        *(
            ("a.wav", "WAV", subtype, "FILE")
            for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")
        ),
        ("a.WAV", "WAVEX", "PCM_24", "FILE"),
        ("a.wav", "RF64", "PCM_16", "FILE"),
        ("a.wav", "WAV", "FLOAT", "BIG"),
        ("a.aif", "AIFF", "PCM_24", "FILE"),
        ("a.caf", "CAF", "PCM_16", "FILE"),
        ("a.flac", "FLAC", "PCM_16", "FILE"),
        ("a.flac", "FLAC", "PCM_24", "FILE"),
        ("really a wav.mp3", "WAV", "PCM_16", "FILE"),
    ],
)
def test_lossless_files_keep_their_form_and_equal_enhance(tmp_path, name, container, subtype, endian):
    with soundfile.SoundFile(source := tmp_path / name, "w", 22050, 2, subtype, endian, container) as file:
        file.title, file.artist = TAGS.values()
        file.write(noisy(22050, 2, 2))
    samples = soundfile.read(source)[0]
    with soundfile.SoundFile(enhance_file(source)) as file:
        assert (file.format, file.subtype, file.endian, file.samplerate) == (container, subtype, endian, 22050)
        assert (file.title, file.artist) == tuple(TAGS.values())
        assert error_db(file.read(), voxsift.enhance(samples, 22050)) < (
            -25 if subtype in ("PCM_U8", "ULAW", "ALAW") else -70
        )
    same = enhance_file(source, tmp_path / f"same{source.suffix}", max_reduction_db=0)
    np.testing.assert_allclose(soundfile.read(same)[0], samples, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "channels", "bit_rate"),
    [
        ("a.mp3", "libmp3lame", 44100, 2, 192000),
        ("a.mp3", "libmp3lame", 8000, 1, 32000),
        ("a.m4a", "aac", 44100, 1, 96000),
        ("a.m4a", "aac", 48000, 6, 256000),
        ("a.m4a", "alac", 16000, 1, None),
        ("a.aac", "aac", 44100, 2, 128000),
        ("a.opus", "libopus", 48000, 2, 64000),
        ("a.ogg", "libopus", 16000, 1, 32000),
        ("a.webm", "libopus", 48000, 1, 64000),
        ("a.mka", "flac", 44100, 2, None),
        ("a.wav", "pcm_s64le", 16000, 1, None),
    ],
)
def test_compressed_files_keep_their_form_length_and_timing(tmp_path, name, codec, rate, channels, bit_rate):
    tags = {} if name == "a.aac" else TAGS
    source = encode(tmp_path / name, noisy(rate, 2, channels), rate, codec, bit_rate=bit_rate, tags=tags)
    target = enhance_file(source)
    assert describe(target)[0] == describe(source)[0]
    assert describe(target)[1].items() >= tags.items()
    (before, _), (after, _) = decode(source), decode(target)
    assert (len(after), lag(after, before)) == (len(before), 0)
    (samples, own_rate), cleaned = read_whole(source), read_whole(target)[0]
    assert own_rate == rate
    assert error_db(cleaned[:, 0], voxsift.enhance(samples[:, 0], rate)) < -12
    if codec in ("libmp3lame", "aac"):
        assert 0.6 < target.stat().st_size / source.stat().st_size < 1.15


@pytest.mark.parametrize(("channels", "seconds"), [(1, 2), (2, 100)])
def test_vorbis_keeps_its_nominal_rate_and_tags(tmp_path, channels, seconds):
    with soundfile.SoundFile(source := tmp_path / "a.ogg", "w", 16000, channels, compression_level=0.4) as file:
        file.title = "Café"
        for _ in range(seconds // 2):
            file.write(noisy(16000, 2, channels))
    target = enhance_file(source, method="mmse-ggp")
    with soundfile.SoundFile(target) as file, av.open(str(source)) as old, av.open(str(target)) as new:
        assert (file.subtype, file.frames, file.channels, file.title) == ("VORBIS", 16000 * seconds, channels, "Café")
        assert new.streams[0].codec_context.bit_rate == old.streams[0].codec_context.bit_rate
    assert lag(read_whole(target)[0][:32000, 0], noisy()) == 0
    assert len(read_whole(source)[0]) == 16000 * seconds


def test_a_browser_recording_without_length_or_bit_rate_loses_nothing_audible(tmp_path):
    source = encode(tmp_path / "a.webm", example(48000)[0], 48000, "libopus", bit_rate=24000, options={"live": "1"})
    assert error_db(*(read_whole(path)[0] for path in (enhance_file(source, max_reduction_db=0), source))) < -20


@pytest.mark.parametrize(
    "suffix", [".wav", ".flac", ".aiff", ".mp3", ".m4a", ".ogg", ".opus", ".webm", ".mkv", ".wv", ".caf", ".mov"]
)
@pytest.mark.parametrize("origin", ["a.wav", "a.flac"])
def test_the_extension_picks_the_format(tmp_path, origin, suffix):
    with soundfile.SoundFile(source := tmp_path / origin, "w", 16000, 1) as file:
        file.title = "Café"
        file.write(noisy())
    target = enhance_file(source, tmp_path / f"new/b{suffix}")
    cleaned, rate = read_whole(target)
    assert (rate, describe(target)[1]["title"]) == (16000, "Café")
    assert error_db(cleaned[:, 0], voxsift.enhance(noisy(), 16000)) < -12


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "aac"),
        ("a.MOV", "pcm_s16le"),
        ("a.mkv", "ac3"),
        ("a.mkv", "aac"),
        ("a.webm", "libopus"),
        ("a.avi", "pcm_s16le"),
    ],
)
@pytest.mark.parametrize("start", [0, 0.5])
def test_a_video_keeps_its_picture_and_all_its_tracks_stay_in_sync(tmp_path, name, codec, start):
    source = encode(tmp_path / name, noisy(48000), 48000, codec, video=True, tracks=2, start=start, bit_rate=128000)
    target = enhance_file(source)
    assert describe(target)[0] == describe(source)[0]
    assert packets(target, "video") == packets(source, "video")
    for track in range(2):
        (before, begins), (after, now_begins) = decode(source, track), decode(target, track)
        assert abs(now_begins - begins + lag(after, before) / 48000) < 0.002
        assert after[2400:7200].std() < 0.7 * before[2400:7200].std()
    assert describe(enhance_file(source, tmp_path / "sound.m4a"))[0]["streams"] == [("audio", "aac")] * 2


@needs_ffmpeg
@pytest.mark.parametrize(("name", "text"), [("b.mp4", "mov_text"), ("b.mkv", "srt")])
def test_subtitles_chapters_and_rotation_are_copied(tmp_path, name, text):
    encode(tmp_path / "a.mp4", noisy(48000), 48000, "aac", video=True)
    (tmp_path / "a.srt").write_text("1\n00:00:00,500 --> 00:00:01,500\nHello\n")
    (tmp_path / "meta").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1000\nSTART=0\nEND=900\ntitle=One\n")
    inputs = (
        "-i a.mp4 -i a.srt -i meta -map 0 -map 1 -map_chapters 2 -metadata:s:v rotate=90 -metadata:s:a language=fra"
    )
    subprocess.run(
        ["ffmpeg", "-v", "error", *inputs.split(), "-c", "copy", "-c:s", text, name], cwd=tmp_path, check=True
    )
    source = tmp_path / name
    target = enhance_file(source)
    assert packets(target, "subtitles") == packets(source, "subtitles")
    with av.open(str(source)) as old, av.open(str(target)) as new:
        assert [chapter["metadata"] for chapter in new.chapters()] == [{"title": "One"}]
        assert new.streams.audio[0].language == "fra"
        assert next(new.decode(video=0)).rotation == next(old.decode(video=0)).rotation


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.flac", "flac"), ("a.m4a", "aac")])
@pytest.mark.parametrize("suffix", [None, ".opus"])
def test_cover_art_is_kept(tmp_path, name, codec, suffix):
    source = encode(tmp_path / name, noisy(48000), 48000, codec, cover=True, format=name.replace("m4a", "mp4")[2:])
    target = enhance_file(source, suffix and tmp_path / f"b{suffix}")
    assert packets(target, "video")[0][1] == packets(source, "video")[0][1]


def test_extra_wav_chunks_and_speaker_positions_are_kept(tmp_path):
    data = bytearray(write(tmp_path / "a.wav", noisy(16000, 1, 3), format="WAVEX").read_bytes())
    data[40:44] = mask = struct.pack("<I", 0x103)
    extra = (b"bext" + struct.pack("<I", 603) + b"Take 7".ljust(604, b"\0"), b"iXML" + struct.pack("<I", 4) + b"<a/>")
    body = b"WAVE" + extra[0] + data[12:] + extra[1]
    (tmp_path / "a.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    result = enhance_file(tmp_path / "a.wav").read_bytes()
    assert all(chunk in result for chunk in extra)
    assert (result[40:44], struct.unpack("<I", result[4:8])[0]) == (mask, len(result) - 8)


@pytest.mark.parametrize("stated", [0, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_placeholder_length_is_read_to_the_end(tmp_path, stated):
    data = bytearray(write(source := tmp_path / "a.wav", noisy()).read_bytes())
    expected = enhance_file(source, tmp_path / "expected.wav")
    data[4:8] = data[40:44] = struct.pack("<I", stated)
    source.write_bytes(data)
    np.testing.assert_array_equal(soundfile.read(enhance_file(source))[0], soundfile.read(expected)[0])


def test_output_too_long_for_wav_becomes_rf64(tmp_path, monkeypatch):
    monkeypatch.setattr(uncompressed, "_LARGEST_RIFF", 1000)
    assert soundfile.info(enhance_file(write(tmp_path / "a.wav", noisy()))).format == "RF64"


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.m4a", "a.mp3", "a.ogg", "a.opus"])
@pytest.mark.parametrize("length", [0, 100, 1001])
def test_very_short_files(tmp_path, name, length):
    source = write(tmp_path / "in.wav", noisy()[:length])
    if length == 0 and name != "a.wav":
        with pytest.raises(VoxsiftError, match="no samples"):
            enhance_file(source, tmp_path / name)
    else:
        found = len(read_whole(enhance_file(source, tmp_path / name))[0])
        assert found == length or (name == "a.mp3" and found < 1200)


@pytest.mark.parametrize("rate", [16000, 44100])
@pytest.mark.parametrize("length", [1001, 8000, 32000])
def test_vorbis_of_one_or_two_pages_keeps_every_sample(tmp_path, rate, length):
    target = enhance_file(write(tmp_path / "a.ogg", noisy(rate)[:length], rate))
    expected = soundfile.read(target)[0]
    assert len(expected) == length
    assert error_db(read_whole(target)[0][:, 0], expected) < -80


def test_tags_that_are_not_utf_8_pass_through(tmp_path):
    source = encode(tmp_path / "a.flac", noisy(), 16000, "flac", tags={"title": "Cafe?"})
    source.write_bytes(source.read_bytes().replace(b"Cafe?", b"Caf\xe9!"))
    assert b"Caf\xe9!" in enhance_file(source).read_bytes()


@pytest.mark.parametrize(
    "name",
    ["-x y.wav", "déjà vu.flac", "http:a.flac", "concat:a|b.flac", "100%d.flac", "x" * 240 + ".wav", "\udcff.wav"],
)
def test_any_name_is_a_local_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / f"a.{name.split('.')[-1]}", noisy()).rename(name)
    assert len(read_whole(enhance_file(name))[0]) == 32000


def test_a_playlist_is_not_followed(tmp_path):
    write(tmp_path / "private.flac", noisy())
    (tmp_path / "a.mp3").write_text("ffconcat version 1.0\nfile private.flac\n")
    with pytest.raises(VoxsiftError, match="not audio"):
        enhance_file(tmp_path / "a.mp3")


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "ULAW"])
def test_full_scale_saturates(tmp_path, subtype):
    source = write(tmp_path / "a.wav", np.clip(example()[0] * 40, -0.999, 0.999), subtype=subtype)
    expected = voxsift.enhance(soundfile.read(source)[0], 16000)
    assert np.abs(expected).max() > 1
    assert np.abs(soundfile.read(enhance_file(source))[0] - np.clip(expected, -1, 1)).max() < 0.04


def test_a_failure_leaves_no_removed_part(tmp_path):
    with pytest.raises(VoxsiftError, match="bit rate"):
        enhance_file(write(tmp_path / "a.wav", noisy()), removed=tmp_path / "r.wav", bitrate=64)
    assert names(tmp_path) == ["a.wav"]


def test_noise_from_audio_a_stretch_or_a_profile_and_the_removed_part(tmp_path):
    noise = noisy() - example()[0]
    source, sample = (
        write(tmp_path / "a.wav", np.r_[noise, noisy()], subtype="FLOAT"),
        write(tmp_path / "n.wav", noise, subtype="FLOAT"),
    )
    expected = voxsift.enhance(np.r_[noise, noisy()], 16000, noise=voxsift.learn_noise(noise, 16000))
    for options in ({"noise": sample}, {"noise_from": (0, 2)}):
        cleaned = soundfile.read(enhance_file(source, overwrite=True, removed=tmp_path / "r.wav", **options))[0]
        assert error_db(cleaned, expected) < -100
        assert error_db(cleaned + soundfile.read(tmp_path / "r.wav")[0], np.r_[noise, noisy()]) < -100
    with pytest.raises(VoxsiftError, match=r"ends at 60 s, and the audio at 4\.0 s"):
        enhance_file(source, overwrite=True, noise_from=(0, 60))


def test_nothing_is_replaced_unasked(tmp_path):
    source, other = write(tmp_path / "a.wav", noisy()), write(tmp_path / "a.clean.wav", noisy())
    (tmp_path / "link.wav").symlink_to(source)
    original = source.read_bytes()
    for target, options, cause in [
        (None, {}, "--overwrite"),
        (source, {"overwrite": True}, "--in-place"),
        (tmp_path / "link.wav", {"overwrite": True}, "--in-place"),
        (tmp_path / "b.wav", {"removed": source, "overwrite": True, "in_place": True}, "is an input"),
        (tmp_path / "b.wav", {"removed": tmp_path / "b.wav"}, "both"),
        (tmp_path / "b.xyz", {}, "cannot write the format"),
    ]:
        with pytest.raises(VoxsiftError, match=cause):
            enhance_file(source, target, **options)
    assert source.read_bytes() == other.read_bytes() == original
    source.chmod(0o600)
    assert enhance_file(source, in_place=True) == source
    assert si_sdr(example()[0], soundfile.read(source)[0]) > si_sdr(*example())
    assert (source.stat().st_mode & 0o777, names(tmp_path)) == (0o600, ["a.clean.wav", "a.wav", "link.wav"])


def test_limits_are_stated(tmp_path):
    for samples, rate, name, cause in [
        (np.zeros((9, 65)), 16000, "b.wav", "64 channels"),
        (np.zeros(9), 4000, "b.wav", "8000 to 384000"),
        (np.zeros((999, 3)), 16000, "b.mp3", "at most 2 channels"),
    ]:
        with pytest.raises(VoxsiftError, match=cause):
            enhance_file(write(tmp_path / "a.wav", samples, rate), tmp_path / name)
    assert names(tmp_path) == ["a.wav"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["a.wav", "a.aiff", "a.flac", "a.mp3", "a.m4a", "a.opus", "a.ogg", "a.webm"])
def test_damaged_files_give_a_result_or_a_clear_error(tmp_path, name):
    sound = noisy(16000, 2.2 if name in ("a.opus", "a.ogg") else 0.7)  # which lose a second at a time
    whole = enhance_file(write(tmp_path / "whole.wav", sound), tmp_path / name).read_bytes()
    random, source, refused = np.random.default_rng(0), tmp_path / name, 0
    cleaned = []  # the trials that give nearly all the sound
    for trial in range(45):
        damaged, reach = bytearray(whole), 100 if trial % 2 else len(whole)
        for at in random.integers(reach, size=3):
            damaged[at] = random.integers(256)
        source.write_bytes(damaged if trial % 3 else whole[: random.integers(reach)])
        try:
            target = enhance_file(source)
            result = read_whole(target)[0]
            assert np.isfinite(result).all()
            cleaned += [trial] * (len(result) > 0.9 * len(sound))
            target.unlink()
        except VoxsiftError as error:
            assert str(error).startswith(f"{source}: ")
            assert "\n" not in str(error)
            refused += 1
        assert names(tmp_path) == sorted([name, "whole.wav"])
    assert len(cleaned) >= 5
    assert refused


@pytest.mark.parametrize(
    "method", [*ALL_METHODS[:2], voxsift.Cepstral(start_iterations=1, iterations=1), "learn"], ids=str
)
def test_memory_does_not_grow_with_length(tmp_path, method, monkeypatch):
    monkeypatch.setattr("voxsift.engine.learn.MAX_CLIPS", 4)
    monkeypatch.setattr("voxsift.methods.guided.files._STRETCH", 400)  # so that 50 s fill every thread
    peaks = []
    for repeats in (1, 25, 100):
        source = write(tmp_path / "a.wav", np.tile(noisy(8000), repeats), 8000)
        tracemalloc.start()
        learn_files("noise", [source], None) if method == "learn" else enhance_file(
            source, overwrite=True, method=method
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_the_corpus_of_odd_headers_is_read_right_or_refused(corpus, tmp_path):
    refused = {}
    for path in sorted((corpus / "formats").glob("*.*")):
        try:
            copy = enhance_file(path, tmp_path / path.name, max_reduction_db=0)
        except VoxsiftError as error:
            refused[path.name] = str(error)
            continue
        if "ulaw" in path.name or "rf64" in path.name or path.suffix == ".webm":
            expected = soundfile.read(path)[0]
        else:
            with warnings.catch_warnings(action="ignore"):
                expected = wavfile.read(path)[1]
            expected = expected / 2**63 if expected.dtype == np.int64 else to_float(expected)
        for file in (path, copy):
            tolerance = 0.05 if path.suffix == ".webm" else 1e-6
            np.testing.assert_allclose(
                read_whole(file)[0], expected.reshape(len(expected), -1), atol=tolerance, err_msg=str(file)
            )
    causes = {
        "24bit-4byte": "4-byte slots",
        "1234Hz": "sample rate",
        "36bit": "coding",
        "45bit": "coding",
        "53bit": "coding",
    }
    assert len(refused) == 6
    assert all(
        any(part in name and cause in error for part, cause in causes.items()) for name, error in refused.items()
    ), refused
