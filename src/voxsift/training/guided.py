"""Train the network of `guided`: `python -m voxsift.training.guided SPEECH NOISE OUT`."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cyclopts
import safetensors.numpy
import torch
from threadpoolctl import threadpool_limits
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from voxsift.atomic import atomic_path
from voxsift.methods.guided.cells import stride_of
from voxsift.methods.guided.dictionaries import learn_voice_arrays
from voxsift.methods.guided.network import AHEAD, LOW_DELAY, STANDARD
from voxsift.training.corpus import as_targets, load_folder, split
from voxsift.training.lanes import Batch, Lanes
from voxsift.training.mixtures import Mixer, Mixture
from voxsift.training.muon import Muon
from voxsift.training.network import Network
from voxsift.training.objective import clean_spectra, distortion, overlap_add, presence_error

# Steps take these ways of running in turn, as (mode, latency in ms).
_ROTA = [
    *[(STANDARD, None), (AHEAD, None), (STANDARD, None), (LOW_DELAY, 5)],
    *[(STANDARD, None), (AHEAD, None), (LOW_DELAY, 10)],
    *[(STANDARD, None), (AHEAD, None), (STANDARD, None), (LOW_DELAY, 5)],
    *[(STANDARD, None), (AHEAD, None), (STANDARD, None), (AHEAD, None), (LOW_DELAY, 2.5)],
]
_WARM_UP_STEPS = 100
_CHECK_CHUNKS = 30


def train(
    speech: Path,
    noise: Path,
    out: Path,
    *,
    start_from: Path | None = None,
    steps: int = 22000,
    lanes: int = 24,
    learning_rate: float = 6.5e-3,
    snr_weight: float = 0.008,
    loudness_weight: float = 0.08,
    check_every: int = 1000,
    seed: int = 0,
    device: str = "cpu",
    bfloat16: bool = False,
    threads: int = 1,
    workers: int = 1,
) -> None:
    """Train on a folder of clean speech and a folder of noise. Run it again to resume.

    Args:
        speech: Clean speech, one speaker per file.
        noise: Noise without intelligible speech.
        out: The folder for the checkpoint and for guided.safetensors, the best weights so far.
        start_from: A guided.safetensors to train further, such as the bundled one. By default, random weights.
        steps: How many updates to make in all.
        lanes: Seconds of audio per update.
        learning_rate: Muon's, at its peak. Adam, for biases and heads, uses a third of it.
        snr_weight: The weight of the error in dB, beside the compressed spectral error.
        loudness_weight: The weight of the audible difference in loudness.
        check_every: Steps between checkpoints, each scored on files that are set aside.
        seed: Decides the starting weights and every mixture.
        device: A PyTorch device, such as cuda.
        bfloat16: Run the network in bfloat16, about twice as fast on hardware that has it.
        threads: PyTorch's CPU threads.
        workers: Processes that make mixtures.
    """
    threadpool_limits(1, "blas")
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    speech_clips, held_speech = split(as_targets(load_folder(speech)))
    noise_clips, held_noise = split(load_folder(noise))
    network = Network().to(device)
    if start_from:
        general = safetensors.numpy.load_file(start_from)  # it holds the speech dictionary that the network knows
        network.restore(general)
    else:
        general = learn_voice_arrays([clip[:24000] for clip in speech_clips])
    held = Mixer(held_speech, held_noise, general, seed=12345, synthetic=20)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.99))
    matrices = {name: p for name, p in network.named_parameters() if "weight" in name}
    others = [p for name, p in network.named_parameters() if name not in matrices]
    optimisers = Muon(matrices.values(), learning_rate, 0.02), torch.optim.Adam(others, betas=(0.9, 0.99))
    stateful: tuple[Any, ...] = network, average, *optimisers
    progress = {"step": 0, "mixtures": 0, "best": float("inf"), "seconds": 0.0}
    out.mkdir(parents=True, exist_ok=True)
    if (out / "checkpoint.pt").exists():
        progress, states = torch.load(out / "checkpoint.pt", map_location=device)
        for thing, state in zip(stateful, states, strict=True):
            thing.load_state_dict(state)

    def supply() -> Iterator[Mixture]:
        mixer: Any = Mixer(speech_clips, noise_clips, general, seed, synthetic=3000)
        indices = range(int(progress["mixtures"]), 1 << 31)
        queue = 32 if workers else None
        for mixture in DataLoader(
            mixer, None, sampler=indices, num_workers=workers, collate_fn=_as_is, prefetch_factor=queue
        ):
            progress["mixtures"] += 1
            yield mixture

    mixtures, weights = supply(), (snr_weight, loudness_weight)
    rota = [Lanes(lanes, mode, latency, mixtures) for mode, latency in _ROTA]
    since = time.monotonic()
    for step in range(int(progress["step"]) + 1, steps + 1):
        rate = learning_rate * min(step / _WARM_UP_STEPS, 1, (1 - step / steps) / 0.7 + 0.01)
        network.zero_grad()
        _loss(network, rota[step % len(rota)], weights, device, bfloat16).backward()
        if torch.nn.utils.clip_grad_norm_(network.parameters(), 0.3).isfinite():
            for optimiser, share in zip(optimisers, (1, 1 / 3), strict=True):
                optimiser.param_groups[0]["lr"] = rate * share
                optimiser.step()
            average.update_parameters(network)
        if step % check_every and step < steps:
            continue
        checked = Lanes(lanes, STANDARD, None, map(held.__getitem__, itertools.count()))
        with torch.no_grad():
            score = sum(_loss(average, checked, weights, device).item() for _ in range(_CHECK_CHUNKS)) / _CHECK_CHUNKS
        if score < progress["best"]:
            with atomic_path(out / "guided.safetensors") as temporary:
                temporary.write_bytes(safetensors.numpy.save(average.module.export() | {"ar": general["ar"]}))  # type: ignore[operator]
        progress.update(
            step=step, best=min(score, progress["best"]), seconds=progress["seconds"] + time.monotonic() - since
        )
        since = time.monotonic()
        with atomic_path(out / "checkpoint.pt") as temporary:
            torch.save((progress, [thing.state_dict() for thing in stateful]), temporary)
        print(f"step {step}: held-out loss {score:.5f} after {progress['seconds'] / 60:.1f} min", flush=True)


def _loss(
    network: torch.nn.Module, lanes: Lanes, weights: tuple[float, float], device: str, bfloat16: bool = False
) -> torch.Tensor:
    batch = Batch(*(tensor.to(device) for tensor in lanes.advance()))
    memory = [state.to(device) for state in lanes.memory]
    with torch.autocast(torch.device(device).type, torch.bfloat16, enabled=bfloat16):
        outputs, presence, memory = network(batch.features, memory, lanes.mode, stride_of(lanes.framing))
    lanes.memory = [state.float() for state in memory]
    spectra, gains = clean_spectra(outputs.float(), batch, lanes.mode, lanes.framing)
    lanes.adapt(gains)
    cleaned = overlap_add(spectra, lanes.framing)
    return distortion(cleaned, batch.clean, *weights) + 0.005 * presence_error(presence.float(), batch.clean)


def _as_is(mixture: Any) -> Mixture:
    return mixture


if __name__ == "__main__":
    cyclopts.run(train)
