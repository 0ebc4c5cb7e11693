"""Profiles that are wrong, old or given as audio, and settings that are absurd."""

import hashlib
import json
import shutil
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import soundfile

import voxsift
from helpers import ALL_METHODS, example, noisy, write
from voxsift import Profile, VoxsiftError
from voxsift.methods import method_class
from voxsift.store.profile import BUNDLED

SAVED = sorted((Path(__file__).parent / "profiles").glob("v1-*"))
each_profile = pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
X = noisy()[8000:12000]


def spoiled(array):
    """Versions of an array that no profile may hold."""
    yield from (array[None], array.astype(np.int64), array.astype(np.complex64), np.full_like(array, -1))
    for value in (np.nan, np.inf, 1e30):
        one = array.copy()
        one.flat[-1] = value
        yield one
    yield 0 * array
    if array.ndim == 2:
        yield from (array[:0], array[:, :1], array.ravel())


@each_profile
def test_a_wrong_array_is_blamed_on_the_profile_whether_built_or_loaded(path, tmp_path):
    good = Profile.load(path)
    for name in set(good.arrays) - ({"frequencies"} if good.method == "guided" else set()):
        rest = {key: array for key, array in good.arrays.items() if key != name}
        wrong = [x for x in spoiled(good.arrays[name]) if name != "means" or x.shape != good.arrays[name].shape]
        for arrays in (rest, *(rest | {name: x} for x in wrong)):
            bad = replace(good, arrays=arrays)
            with pytest.raises(VoxsiftError, match=f"^the {good.kind} profile is not valid: .*'{name}'.*$"):
                voxsift.Stream(16000, **{good.kind: bad})
        replace(good, arrays=rest | {name: np.nan * good.arrays[name]}).save(tmp_path / "bad.profile")
        with pytest.raises(VoxsiftError, match=rf"bad\.profile: the profile is not valid: '{name}'"):
            Profile.load(tmp_path / "bad.profile")


@each_profile
def test_an_altered_profile_is_refused_or_gives_no_louder_sound(path):
    good, random, used = Profile.load(path), np.random.default_rng(0), 0
    for _ in range(16):
        name = random.choice(list(good.arrays))
        array = good.arrays[name].astype(random.choice(["f4", "f8"]))
        if (change := random.integers(3)) == 0:
            array = array[..., :-1] if random.integers(2) else array[1:]
        else:
            chosen = random.random(array.shape) < (0.02 if change == 1 else 1)
            array[chosen] *= random.choice([0, 1e-15, 1e-4, 0.999, 1e4])
        try:
            cleaned = voxsift.enhance(X, 16000, **{good.kind: replace(good, arrays={**good.arrays, name: array})})
        except VoxsiftError as error:
            assert "profile is not valid" in str(error)
        else:
            used += 1
            assert cleaned.std() < 1.1 * X.std()
    assert 0 < used < 16


@pytest.mark.parametrize(
    "change",
    [
        {"rate": 0},
        {"rate": "16000"},
        {"seconds": np.nan},
        {"method": "newer"},
        {"method": "mmse-ggp"},
        {"settings": {}},
        {"settings": None},
    ],
    ids=str,
)
def test_a_wrong_description_is_blamed_on_the_profile(change):
    with pytest.raises(VoxsiftError, match=r"^the voice profile .*$"):
        voxsift.enhance(X, 16000, voice=replace(Profile.load(SAVED[1]), **change))


def test_a_profile_stores_no_path(tmp_path):
    weights = shutil.copy(BUNDLED / "guided.safetensors", tmp_path / "private.safetensors")
    learned = voxsift.learn_noise(noisy(), 16000, method=voxsift.Guided(weights=weights))
    assert learned == voxsift.learn_noise(noisy(), 16000)
    replace(learned, settings={**learned.settings, "weights": str(weights)}).save(tmp_path / "a.profile")
    assert b"private" not in (tmp_path / "a.profile").read_bytes()
    assert Profile.load(tmp_path / "a.profile") == learned


@pytest.mark.parametrize("old", [{"weights": "/gone/mine.safetensors"}, {"since_removed": False}, {"factorise": False}])
def test_a_profile_that_names_a_lost_file_or_setting_opens_whole_and_works(old, tmp_path, cli):
    plain = Profile.load(SAVED[2])
    facts = {name: getattr(plain, name) for name in ("kind", "method", "rate", "seconds")}
    description = json.dumps(facts | {"settings": plain.settings | old}, sort_keys=True)
    content = b"".join(f"{name} {x.dtype.str} {x.shape}".encode() + x.tobytes() for name, x in plain.arrays.items())
    digest = hashlib.sha256(description.encode() + content).hexdigest()
    metadata = {"format": "voxsift-profile", "version": "1", "description": description, "sha256": digest}
    (path := tmp_path / "old.profile").write_bytes(safetensors.numpy.save(dict(plain.arrays), metadata))
    assert Profile.load(path) == replace(plain, settings=plain.settings | old)
    np.testing.assert_array_equal(*(voxsift.enhance(X, 16000, noise=noise) for noise in (path, plain)))
    assert cli("inspect", path)[0] == 0


@pytest.mark.parametrize("method", [None, voxsift.Parametric(noise_entries=4)])
def test_audio_works_wherever_a_profile_does(method, tmp_path):
    speech, x = example(16000, 6)
    me, fan = write(tmp_path / "me.WAV", speech, subtype="FLOAT"), write(tmp_path / "fan.flac", x - speech)
    unnamed = shutil.copy(fan, tmp_path / "recording")
    noise = voxsift.learn_noise(soundfile.read(fan)[0], 16000, method=method)
    noise.save(misnamed := tmp_path / "profile.wav")
    learned = {"method": method, "voice": voxsift.learn_voice(speech, 16000, method=method), "noise": [noise] * 3}
    heard = {"method": method, "voice": str(me), "noise": [fan, unnamed, misnamed]}
    for clean in (
        lambda options: voxsift.enhance(X, 16000, **options),
        lambda options: voxsift.decompose(X, 16000, **options).enhanced,
        lambda options: voxsift.Stream(16000, **options).process(X),
    ):
        np.testing.assert_array_equal(clean(heard), clean(learned))


def test_audio_is_learned_for_the_method_of_a_profile_beside_it(tmp_path):
    fan = write(tmp_path / "fan.wav", noisy(), subtype="FLOAT")
    voice = next(path for path in SAVED if path.stem == "v1-parametric-voice")
    noises = fan, voxsift.learn_noise(noisy(), 16000, method="parametric")
    np.testing.assert_array_equal(*(voxsift.enhance(X, 16000, voice=voice, noise=noise) for noise in noises))


def test_a_path_that_is_neither_names_its_fault(tmp_path, cli):
    (tmp_path / "notes.txt").write_text("no sound here")
    (tmp_path / "broken.flac").write_bytes(b"fLaC" + bytes(99))
    write(tmp_path / "quiet.wav", np.zeros(16000))
    for name, cause in [
        ("notes.txt", "not a voxsift profile"),
        ("broken.flac", ""),
        ("quiet.wav", "only silence"),
        ("missing.flac", "no such profile or audio file"),
    ]:
        with pytest.raises(VoxsiftError, match=f"^{name}: .*{cause}.*$"):
            voxsift.enhance(X, 16000, noise=name)
    assert "voxsift learn makes one" in cli("inspect", "quiet.wav")[2]


@pytest.mark.parametrize("method", ALL_METHODS)
def test_absurd_sizes_are_refused_in_one_line(method, cli, tmp_path):
    write(tmp_path / "a.wav", X)
    status, _, message = cli("enhance", "a.wav", "--method", method, "--set", "noise_rank=999999999")
    assert (status, message.count("\n")) == (1, 1)
    assert "noise_rank" in message
    for field in fields(method_class(method)):
        if type(field.default) is int:
            with pytest.raises(VoxsiftError, match=f"{field.name} .* to \\d+, not 999999"):
                method_class(method)(**{field.name: 999999})
