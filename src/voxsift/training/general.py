"""Learn the papers' general models: `python -m voxsift.training.general SPEECH NOISE OUT`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args

import cyclopts
import numpy as np

from voxsift.methods.base import Method
from voxsift.methods.guided.cells import RATE
from voxsift.methods.papers.banded import Domain
from voxsift.methods.papers.cepstral import Cepstral
from voxsift.methods.papers.cepstral.prior import Features
from voxsift.methods.papers.nonparametric import Nonparametric
from voxsift.methods.papers.parametric import Parametric
from voxsift.store.profile import Kind, Profile
from voxsift.training.corpus import load_folder


def train(speech: Path, noise: Path, out: Path) -> None:
    """Write one profile per method and variant, from the middle four seconds of every file.

    Args:
        speech: A folder of clean speech by many speakers.
        noise: A folder of many noises.
        out: The folder for the profiles.
    """
    clips = {"voice": _middles(speech), "noise": _middles(noise)}
    jobs: dict[str, tuple[Method, Kind]] = {}
    for kind in get_args(Kind):
        jobs[f"parametric-{kind}"] = Parametric(), kind
        jobs |= {f"nonparametric-{kind}-{domain}": (Nonparametric(domain), kind) for domain in get_args(Domain)}
    for domain in get_args(Domain):
        for features in get_args(Features):
            jobs[f"cepstral-voice-{domain}-{features}"] = Cepstral(domain, features=features), "voice"
    out.mkdir(parents=True, exist_ok=True)
    for name, (method, kind) in jobs.items():
        arrays = _noise(method, clips[kind]) if kind == "noise" else method.learn(kind, clips[kind], RATE)
        seconds = sum(map(len, clips[kind])) / RATE
        Profile(kind, method.name, RATE, seconds, arrays, asdict(method)).save(out / f"{name}.profile")
        print(name, flush=True)


def _noise(method: Any, clips: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Two entries go to white noise. Recorded noise falls with frequency, so without them hiss passes for speech."""
    white = [np.random.default_rng(0).standard_normal(4 * RATE, np.float32)]
    recorded, hiss = (
        replace(method, noise_entries=count).learn("noise", examples, RATE)
        for count, examples in ((method.noise_entries - 2, clips), (2, white))
    )
    return {name: np.vstack([x, hiss[name]]) if x.ndim == 2 else x for name, x in recorded.items()}


def _middles(folder: Path) -> list[np.ndarray]:
    middles = (clip[max(0, len(clip) // 2 - 2 * RATE) :][: 4 * RATE] for clip in load_folder(folder))
    return [clip for clip in middles if clip.std() > 0.1]


if __name__ == "__main__":
    cyclopts.run(train)
