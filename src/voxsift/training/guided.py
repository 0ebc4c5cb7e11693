"""Train the network of `guided`: `python -m voxsift.training.guided SPEECH NOISE OUT`."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cyclopts
import joblib
import torch
from threadpoolctl import threadpool_limits
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from voxsift.atomic import atomic_path
from voxsift.methods.guided.cells import stride_of
from voxsift.methods.guided.dictionaries import learn_voice_arrays
from voxsift.methods.guided.features import FEATURES, PLAIN_FEATURES
from voxsift.methods.guided.weights import Shape, load_weights, serialised
from voxsift.training.corpus import Corpus, listing, load_corpus
from voxsift.training.lanes import Batch, Lanes, chunk_seconds
from voxsift.training.mixtures import Mixer, Mixture
from voxsift.training.muon import Muon
from voxsift.training.network import Network
from voxsift.training.objective import clean_spectra, distortion, overlap_add, presence_error
from voxsift.training.sources import Sources

# A live network's batches take these latencies in turn, in ms. Each has lanes of its own.
_ROTA = 20, 5, 20, 20, 10, 20, 20, 5, 20, 20, 10, 20, 20, 2.5
_WARM_UP_STEPS = 100
_BATCH = 12  # seconds that go through the network at once, which stays in a processor's cache
_CHECK_BATCHES = 40


def train(
    speech: Path,
    noise: Path,
    out: Path,
    *,
    wordless: Path | None = None,
    rooms: Path | None = None,
    skip: tuple[str, ...] = (),
    start_from: Path | None = None,
    directions: str | None = None,
    widths: tuple[int, int, int] | None = None,
    modes: float = 0,
    steps: int = 22000,
    lanes: int = 24,
    learning_rate: float = 6.5e-3,
    snr_weight: float = 0.009,
    loudness_weight: float = 0.11,
    factorise: bool = True,
    adapt: bool = True,
    check_every: int = 1000,
    seed: int = 0,
    device: str = "cpu",
    bfloat16: bool | None = None,
    threads: int = 1,
    workers: int = 1,
) -> None:
    """Train on a folder of clean speech and a folder of noise. Run it again to resume.

    Args:
        speech: Clean speech, one speaker per file.
        noise: Noise without intelligible speech.
        out: The folder for the checkpoint and for guided.safetensors, the weights so far.
        wordless: Other sounds of the voice, which are to be kept, in a folder for each kind.
        rooms: Measured impulse responses.
        skip: Leave out the files that match this pattern. May be repeated.
        start_from: A guided.safetensors to train further, such as the bundled one. By default, random weights.
        directions: A letter for each block of LSTMs: F goes forward in time, and B, for files only, backward.
        widths: Of a group, a band and the whole, in multiples of 16. Like the blocks, no less than the start's.
        modes: The share of mixtures that are for dereverb and isolate. With 0, the weights serve neither.
        steps: How many updates to make in all.
        lanes: Seconds of audio per update.
        learning_rate: Muon's, at its peak. Adam, for biases and heads, uses a third of it.
        snr_weight: The weight of the error in dB, beside the compressed spectral error.
        loudness_weight: The weight of the audible difference in loudness.
        factorise: For study: without it, train for the setting of that name being off.
        adapt: Likewise.
        check_every: Steps between checkpoints, each scored on files that are set aside.
        seed: Decides the starting weights and every mixture.
        device: A PyTorch device, such as cuda.
        bfloat16: Run the network in bfloat16. By default wherever the hardware has it, which is about twice as fast.
        threads: PyTorch's CPU threads.
        workers: Processes that make mixtures.
    """
    threadpool_limits(1, "blas")
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    narrow = has_bfloat16(device) if bfloat16 is None else bfloat16
    files = [listing(folder, skip) for folder in (speech, noise, wordless, rooms)]
    changed = [path.stat().st_mtime for path in itertools.chain(*files)]
    corpus, held_corpus = joblib.Memory(out / "cache", verbose=0).cache(_decoded)(files, changed).split()
    # Weights come with the speech dictionary that their network knows.
    start = load_weights(start_from) if start_from else learn_voice_arrays([clip[:24000] for clip in corpus.speech])
    general = {"ar": start["ar"]}
    base = Shape.of(start) if start_from else Shape()
    features = max(base.features, FEATURES if modes else PLAIN_FEATURES)
    shape = Shape(features, *(widths or base[1:4]), directions or base.directions)
    network, seconds = Network(shape), chunk_seconds(shape)
    if start_from:
        network.restore(start)
    network.to(device)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(1 - min(50 / steps, 1)))
    matrices = {name: p for name, p in network.named_parameters() if "weight" in name}
    others = [p for name, p in network.named_parameters() if name not in matrices]
    optimisers = Muon(matrices.values(), learning_rate, 0.02, narrow), torch.optim.Adam(others, betas=(0.9, 0.99))
    stateful: tuple[Any, ...] = network, average, *optimisers
    progress = {"step": 0, "mixtures": 0, "seconds": 0.0}
    if (out / "checkpoint.pt").exists():
        progress, states = torch.load(out / "checkpoint.pt", map_location=device)
        for thing, state in zip(stateful, states, strict=True):
            thing.load_state_dict(state)

    def settled(mixture: Mixture) -> Mixture:
        return mixture._replace(adapt=mixture.adapt and adapt, factorise=mixture.factorise and factorise)

    def supply() -> Iterator[Mixture]:
        mixer: Any = Mixer(Sources(corpus, seed, synthetic=1200), general, seed, seconds, modes)
        indices = range(int(progress["mixtures"]), 1 << 31)
        queue = 32 if workers else None
        for mixture in DataLoader(
            mixer, None, sampler=indices, num_workers=workers, collate_fn=_as_is, prefetch_factor=queue
        ):
            progress["mixtures"] += 1
            yield settled(mixture)

    held = Mixer(Sources(held_corpus, 12345, synthetic=30), general, 12345, seconds, modes)
    mixtures, weights, batches = supply(), (snr_weight, loudness_weight), -(-lanes // _BATCH)
    count = max(1, lanes // batches // seconds)
    rota = itertools.cycle([Lanes(count, shape, ms if shape.causal else None, mixtures) for ms in _ROTA])
    since = time.monotonic()
    for step in range(int(progress["step"]) + 1, steps + 1):
        rate = learning_rate * min(step / _WARM_UP_STEPS, 1, (1 - step / steps) / 0.7 + 0.01)
        network.zero_grad()
        for batch in itertools.islice(rota, batches):
            (_loss(network, batch, weights, device, narrow) / batches).backward()
        if torch.nn.utils.clip_grad_norm_(network.parameters(), 0.3).isfinite():
            for optimiser, share in zip(optimisers, (1, 1 / 3), strict=True):
                optimiser.param_groups[0]["lr"] = rate * share
                optimiser.step()
            average.update_parameters(network)
        if step % check_every and step < steps:
            continue
        unheard = (settled(held[index]) for index in itertools.count())
        checked = Lanes(count, shape, None, unheard)
        with torch.no_grad():
            losses = [_loss(average, checked, weights, device, narrow).item() for _ in range(_CHECK_BATCHES)]
        with atomic_path(out / "guided.safetensors") as temporary:
            temporary.write_bytes(serialised(average.module.export() | general))  # type: ignore[operator]
        progress.update(step=step, seconds=progress["seconds"] + time.monotonic() - since)
        since = time.monotonic()
        with atomic_path(out / "checkpoint.pt") as temporary:
            torch.save((progress, [thing.state_dict() for thing in stateful]), temporary)
        score = sum(losses) / len(losses)
        print(f"step {step}: held-out loss {score:.5f} after {progress['seconds'] / 60:.1f} min", flush=True)


def has_bfloat16(device: str) -> bool:
    """Whether `device` multiplies bfloat16 natively. Elsewhere PyTorch emulates it, many times slower than float32."""
    if torch.device(device).type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "bf16"))


def _decoded(files: list[list[Path]], changed: list[float]) -> Corpus:
    return load_corpus(*files)


def _loss(
    network: torch.nn.Module, lanes: Lanes, weights: tuple[float, float], device: str, narrow: bool
) -> torch.Tensor:
    batch = Batch(*(tensor.to(device) for tensor in lanes.advance()))
    memory = [state.to(device) for state in lanes.memory]
    with torch.autocast(torch.device(device).type, torch.bfloat16, enabled=narrow):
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
