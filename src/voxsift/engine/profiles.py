"""What `method=`, `voice=` and `noise=` stand for. A voice or a noise is a profile, its path, or an audio file's."""

import os
from dataclasses import fields
from pathlib import Path

from voxsift.engine.learn import file_example, learn
from voxsift.errors import VoxsiftError
from voxsift.methods import method_class
from voxsift.methods.base import Method, resolve_method
from voxsift.store.checks import check
from voxsift.store.profile import LOCAL_SETTINGS, Kind, Profile, looks_like_profile


def resolve_profiles(
    method: str | Method | None, voice: object, noise: object, isolate: bool
) -> tuple[Method, Profile | None, tuple[Profile, ...]]:
    """The method, the voice and the noises, checked against each other. Audio is learned from, for that method."""
    sources = _opened(voice, noise)
    chosen = _method(method, sources, isolate)
    profiles = [_learned(kind, x, chosen) if isinstance(x, Path) else x for kind, x in sources]
    return chosen, None if voice is None else profiles.pop(0), tuple(profiles)


def method_for(method: str | Method | None, voice: object, noise: object, isolate: bool = False) -> Method:
    """The method that `resolve_profiles` would give, after the same checks, but without learning anything."""
    return _method(method, _opened(voice, noise), isolate)


def method_of(profile: Profile) -> Method:
    """The method that `profile` serves, with the settings that it was learned with.

    Left out are its own sizes, files, switches that would keep it from being used, and settings that are gone.
    """
    try:
        kind = method_class(profile.method)
        names = {field.name for field in fields(kind)} - {*kind.sizes, *LOCAL_SETTINGS, "factorise"}
        if profile.kind not in kind.learns:
            raise VoxsiftError(f"the method {kind.name!r} does not use one")
        return kind(**{name: value for name, value in profile.settings.items() if name in names})
    except VoxsiftError as error:
        raise VoxsiftError(f"the {profile.kind} profile cannot be used: {error}") from None


def listed(noise: object) -> list:
    """What `noise=` was given, as a list."""
    return [] if noise is None else list(noise) if isinstance(noise, list | tuple) else [noise]


def _method(method: str | Method | None, sources: list[tuple[Kind, Profile | Path]], isolate: bool) -> Method:
    profiles = [source for _, source in sources if isinstance(source, Profile)]
    chosen = method_of(profiles[0]) if profiles and method in (None, profiles[0].method) else resolve_method(method)
    for profile in profiles:
        if profile.method != chosen.name or profile.kind not in chosen.learns:
            raise VoxsiftError(
                f"the {profile.kind} profile was learned for the method {profile.method!r},"
                f" and {chosen.name!r} cannot use it"
            )
    if isolate:
        chosen.check_isolating(next((profile for profile in profiles if profile.kind == "voice"), None))
    return chosen


def _opened(voice: object, noise: object) -> list[tuple[Kind, Profile | Path]]:
    """Each source as a checked profile, or as the path of audio. The voice comes first."""
    voices: list[tuple[Kind, Profile | Path]] = [] if voice is None else [("voice", _open(voice, "voice"))]
    return voices + [("noise", _open(source, "noise")) for source in listed(noise)]


def _open(source: object, kind: Kind) -> Profile | Path:
    if isinstance(source, Profile):
        profile = check(source, f"the {kind} profile")
    elif not isinstance(source, str | os.PathLike):
        raise VoxsiftError(
            f"{kind}= takes a Profile, or the path of one or of audio, not {type(source).__name__};"
            f" make one with learn_{kind}"
        )
    elif not (path := Path(source)).is_file():
        raise VoxsiftError(f"{path}: {'it is not a file' if path.exists() else 'no such profile or audio file'}")
    elif not looks_like_profile(path) and _is_audio(path):
        return path
    else:
        profile = Profile.load(path)
    if profile.kind != kind:
        raise VoxsiftError(f"a {profile.kind} profile was given as the {kind}")
    return profile


def _learned(kind: Kind, path: Path, method: Method) -> Profile:
    from voxsift.audio.files import blaming

    with blaming(path):
        return learn(kind, [file_example(path)], method)


def _is_audio(path: Path) -> bool:
    """By its content, or else by its name, so that a damaged recording is blamed as one."""
    from voxsift.audio.files import is_audio
    from voxsift.audio.formats import FORMATS

    return path.suffix.lower() in FORMATS or is_audio(path)
