"""Scoring files, or folders of them, against their clean originals."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal

from voxsift.audio.files import read_whole
from voxsift.errors import VoxsiftError
from voxsift.evaluation.scores import SCORES, uninstalled
from voxsift.jobs.folders import audio_files


def evaluate(clean: Path, test: Path) -> dict[str, Any]:
    """`files`: each pair's scores. `mean`: their means. `problems`: what could not be scored, and why."""
    missing = uninstalled()
    pairs, problems = _paired(clean, test)
    files: list[dict[str, Any]] = []
    for name, (reference, processed) in pairs.items():
        try:
            scores, notes = _score(reference, processed, [score for score in SCORES if score not in missing])
        except VoxsiftError as error:
            problems.append(f"{name}: {error}")
            continue
        files.append({"name": name, "clean": str(reference), "test": str(processed), **dict.fromkeys(SCORES), **scores})
        problems += [f"{name}: {note}" for note in notes]
    columns = {score: [file[score] for file in files if file[score] is not None] for score in SCORES}
    mean = {score: float(np.mean(values)) if values else None for score, values in columns.items()}
    problems += [
        f"the mean {score} is of {len(values)} of the {len(files)} files"
        for score, values in columns.items()
        if 0 < len(values) < len(files)
    ]
    return {"files": files, "mean": mean, "problems": problems}


def _paired(clean: Path, test: Path) -> tuple[dict[str, tuple[Path, Path]], list[str]]:
    for path in (clean, test):
        if not path.exists():
            raise VoxsiftError(f"{path}: no such file or folder")
    if clean.is_dir() != test.is_dir():
        raise VoxsiftError("give two files or two folders")
    if not clean.is_dir():
        return {test.stem: (clean, test)}, []
    found: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for side, folder in enumerate((clean, test)):
        for file in audio_files(folder, ours_too=True):
            found[file.relative_to(folder).with_suffix("").as_posix().removesuffix(".clean")][side].append(file)
    pairs, problems = {}, []
    for name, (references, processed) in sorted(found.items()):
        references = [file for file in references if not file.stem.endswith(".clean")] or references
        processed = [file for file in processed if file.stem.endswith(".clean")] or processed
        if len(references) == len(processed) == 1:
            pairs[name] = references[0], processed[0]
        else:
            trouble = "ambiguous" if references and processed else "unpaired"
            problems.append(f"{name}: {trouble} ({', '.join(map(str, references + processed))})")
    return pairs, problems or ([] if pairs else ["there are no audio files in these folders"])


def _score(reference: Path, processed: Path, names: list[str]) -> tuple[dict[str, float], list[str]]:
    """Each score's mean over the channels that hold sound, and notes on anything amiss."""
    (clean, rate), (test, test_rate) = read_whole(reference), read_whole(processed)
    if rate != test_rate:
        raise VoxsiftError(f"the sample rates differ ({rate} and {test_rate} Hz)")
    if clean.shape[1] != test.shape[1]:
        raise VoxsiftError(f"the channel counts differ ({clean.shape[1]} and {test.shape[1]})")
    if not (np.isfinite(clean).all() and np.isfinite(test).all()):
        raise VoxsiftError("some samples are not finite")
    length, scores, notes = min(len(clean), len(test)), {}, []
    if len(clean) != len(test):
        notes.append(f"the lengths differ ({len(clean)} and {len(test)} samples); scored on the first {length}")
    channels = [
        (x, y) for x, y in zip(clean[:length].T.copy(), test[:length].T.copy(), strict=True) if length and np.ptp(x)
    ]
    if not channels:
        raise VoxsiftError("the clean file is silent")
    if lag := _lag(*(x[: 60 * rate] for x in channels[0])):
        notes.append(f"it is {abs(lag)} samples {'late' if lag > 0 else 'early'}, which spoils most scores")
    for name in names:
        try:
            scores[name] = float(np.mean([SCORES[name](x, y, rate) for x, y in channels]))
        except VoxsiftError as error:
            notes.append(f"no {name}: {error}")
    return scores, notes


def _lag(clean: np.ndarray, test: np.ndarray) -> int:
    """How late `test` is, if it matches well there and clearly better than where it is."""
    clean, test = clean - clean.mean(), test - test.mean()
    match, aligned = np.abs(signal.correlate(test, clean)), len(clean) - 1
    best = int(match.argmax())
    bar = max(1.2 * match[aligned], 0.3 * np.linalg.norm(clean) * np.linalg.norm(test))
    return best - aligned if match[best] > bar else 0
