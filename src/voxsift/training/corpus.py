"""Folders of training audio, in memory at the model's rate."""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import ndimage, signal

from voxsift.errors import VoxsiftError
from voxsift.methods.guided.cells import RATE

_MIN_SPEECH_SNR_DB = 33
_LONGEST_PAUSE_FRAMES = 40


def load_folder(folder: Path, rate: int = RATE) -> list[np.ndarray]:
    """Every WAV, FLAC, Ogg, Opus and MP3 file of a second or more, by name, as mono at unit deviation."""
    clips = []
    for path in sorted(folder.rglob("[!.]*")):
        if path.suffix.lower() in (".wav", ".flac", ".ogg", ".opus", ".mp3"):
            samples, own_rate = soundfile.read(path, dtype="float32", always_2d=True)
            clip = soxr.resample(samples[:, 0], own_rate, rate)
            if len(clip) >= rate and clip.std() > 0:
                clips.append((clip - clip.mean()) / clip.std())
    if not clips:
        raise VoxsiftError(f"{folder} holds no audio file of a second or more")
    return clips


def as_targets(clips: list[np.ndarray]) -> list[np.ndarray]:
    """Make speech fit to be the right answer: drop noisy clips, gate the others' floor, shorten long pauses."""
    targets = []
    for clip in clips:
        spectra = signal.stft(clip, nperseg=512)[2]
        power = np.abs(spectra) ** 2
        energy = power[3:].sum(axis=0) + 1e-12
        loud, quiet = np.quantile(energy, [0.9, 0.08])
        if loud / quiet < 10 ** (_MIN_SPEECH_SNR_DB / 10):
            continue
        floor = power[:, energy <= quiet].mean(axis=1, keepdims=True)
        gain = np.maximum(1 - 2.5 * floor / (ndimage.uniform_filter(power, 3) + 1e-20), 0.1)
        speaking = ndimage.maximum_filter1d(energy > loud * 10**-2.5, _LONGEST_PAUSE_FRAMES)
        target = signal.istft(spectra * gain)[1]
        target = target[np.repeat(speaking, 256)[: len(target)]]
        if len(target) >= RATE:
            targets.append((target / target.std()).astype(np.float32))
    if not targets:
        raise VoxsiftError(f"no speech file has pauses {_MIN_SPEECH_SNR_DB} dB quieter than its speech")
    return targets


def split(clips: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Clips to train on, and every twenty-fifth, set aside to choose checkpoints."""
    if len(clips) < 2:
        raise VoxsiftError("training needs at least two usable files of speech and two of noise")
    return [clip for index, clip in enumerate(clips) if index % 25 != 1], clips[1::25]
