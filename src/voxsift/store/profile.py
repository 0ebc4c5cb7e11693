"""What was learned from a voice or a noise, and its file format."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors
import safetensors.numpy

from voxsift.atomic import atomic_path
from voxsift.errors import VoxsiftError
from voxsift.store.checks import check

Kind = Literal["voice", "noise"]
FORMAT_VERSION = 1
LOCAL_SETTINGS = ("weights",)
"""These name files, so a profile neither stores them nor selects them."""
BUNDLED = Path(__file__).parents[1] / "bundled"


@dataclass(frozen=True, eq=False)
class Profile:
    """A dictionary of spectra for one voice or one noise, made by `learn_voice` or `learn_noise`."""

    kind: Kind
    method: str
    """The name of the one method that it serves."""
    rate: int
    """The sample rate that its arrays refer to. It can be used at any other."""
    seconds: float
    """How much audio it was learned from."""
    arrays: Mapping[str, np.ndarray] = field(repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The fields of the method's settings object when it was learned."""

    def __post_init__(self) -> None:
        arrays = {name: np.array(array, order="C") for name, array in sorted(self.arrays.items())}
        for array in arrays.values():
            array.flags.writeable = False
        object.__setattr__(self, "arrays", arrays)

    @cached_property
    def digest(self) -> str:
        """A hash of everything in the profile."""
        content = hashlib.sha256(self._description().encode())
        for name, array in self.arrays.items():
            content.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
        return content.hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Profile) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def portable(self) -> Profile:
        """This profile, without any local path."""
        return replace(self, settings={k: "" if k in LOCAL_SETTINGS else v for k, v in self.settings.items()})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile to `path`, whole or not at all."""
        with atomic_path(Path(path)) as draft:
            draft.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        """The content of its file."""
        saved = self.portable()
        metadata = {
            "format": "voxsift-profile",
            "version": str(FORMAT_VERSION),
            "description": saved._description(),
            "sha256": saved.digest,
        }
        return safetensors.numpy.save(dict(self.arrays), metadata)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Profile:
        """Read a profile. The file holds only numbers and text, so loading never runs code."""
        if not Path(path).is_file():
            raise VoxsiftError(f"{path}: no such profile file")
        if not looks_like_profile(path):
            raise VoxsiftError(f"{path}: not a voxsift profile; voxsift learn makes one from audio")
        try:
            with safetensors.safe_open(os.fspath(path), "numpy") as file:
                metadata = file.metadata() or {}
                if metadata.get("format") != "voxsift-profile":
                    raise VoxsiftError(f"{path}: not a voxsift profile")
                if (version := int(metadata["version"])) > FORMAT_VERSION:
                    raise VoxsiftError(
                        f"{path}: profile format {version} is newer than this release reads"
                        f" ({FORMAT_VERSION}); upgrade voxsift"
                    )
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            profile = cls(arrays=arrays, **json.loads(metadata["description"]))
            if profile.digest != metadata["sha256"]:
                raise VoxsiftError(f"{path}: the profile is damaged (its checksum does not match)")
        except VoxsiftError:
            raise
        except (safetensors.SafetensorError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            cause = " ".join(str(error).split())[:100]
            raise VoxsiftError(f"{path}: not a voxsift profile, or truncated or damaged ({cause})") from None
        return check(profile, f"{path}: the profile")

    def _description(self) -> str:
        facts = {name: getattr(self, name) for name in ("kind", "method", "rate", "seconds")}
        return json.dumps({**facts, "settings": dict(self.settings)}, sort_keys=True)


def looks_like_profile(path: str | os.PathLike[str]) -> bool:
    """Whether the file starts as safetensors does: with the 64-bit length of a JSON header, and then that."""
    with Path(path).open("rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


@cache
def bundled(name: str) -> Profile:
    """A general model that ships with the package."""
    return Profile.load(BUNDLED / f"{name}.profile")
