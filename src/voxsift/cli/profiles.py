"""`voxsift learn` and `voxsift inspect`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from voxsift.cli.shared import MethodName, Settings, announce_compiling, configured, printable
from voxsift.errors import needing


def learn(
    kind: Literal["voice", "noise"],
    files: list[Path],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    method: MethodName = None,
    settings: Settings = (),
    overwrite: bool = False,
) -> None:
    """Learn a voice or a noise, for use with --voice or --noise.

    Args:
        kind: A voice, best from 30 s or more of clean speech; or a noise, from a few seconds of it alone.
        files: Audio files, or folders of them.
        output: The profile to write, such as fan.profile.
        overwrite: Replace it if it exists.
    """
    from voxsift.atomic import atomic_path
    from voxsift.jobs.plan import check_extra
    from voxsift.jobs.profiles import learn_files
    from voxsift.methods.base import resolve_method

    check_extra(output, files, overwrite=overwrite)
    announce_compiling()
    profile = learn_files(kind, files, configured(resolve_method(method), settings))
    with atomic_path(output, files, overwrite=overwrite) as draft:
        draft.write_bytes(profile.to_bytes())
    print(printable(output))


def inspect(profile: Path, /, *, plot: Path | None = None, overwrite: bool = False) -> None:
    """Describe a profile.

    Args:
        profile: A file made by voxsift learn.
        plot: Draw its entries' envelopes in this image file (.png, .svg or .pdf).
        overwrite: Replace the image if it exists.
    """
    import numpy as np

    from voxsift.engine.profiles import method_of
    from voxsift.jobs.plan import check_extra
    from voxsift.store.profile import Profile

    loaded = Profile.load(profile)
    frequencies, envelopes = method_of(loaded).envelopes(loaded)
    facts = {
        "kind": loaded.kind,
        "method": loaded.method,
        "entries": len(envelopes),
        "learned from": f"{loaded.seconds:g} s at {loaded.rate} Hz",
        "settings": " ".join(f"{name}={value}" for name, value in loaded.settings.items()),
    }
    if len(pitch := loaded.arrays.get("pitch_hz", np.empty(0))):
        facts["pitch"] = f"{pitch[0]:.0f} to {pitch[-1]:.0f} Hz, median {np.median(pitch):.0f}"
    for name, value in facts.items():
        print(f"{name + ':':14}{printable(value)}")
    if plot:
        check_extra(plot, [profile], overwrite=overwrite)
        with needing("plot"):
            from voxsift.evaluation.plots import plot_envelopes
        plot_envelopes({f"{loaded.kind} ({loaded.method})": (frequencies, envelopes)}, plot, [profile])
