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
from torch.utils.data import DataLoader

from voxsift.atomic import atomic_path
from voxsift.methods.guided.dictionaries import learn_voice_arrays
from voxsift.methods.guided.features import FEATURES, PLAIN_FEATURES
from voxsift.methods.guided.weights import Shape, load_weights, serialised
from voxsift.training.corpus import Corpus, listing, load_corpus
from voxsift.training.lanes import Lanes, chunk_seconds
from voxsift.training.mixtures import Mixer, Mixture
from voxsift.training.network import Network
from voxsift.training.sources import Sources
from voxsift.training.trainer import Trainer, has_bfloat16

# A live network's batches take these latencies in turn, in ms. Each has lanes of its own.
_ROTA = 20, 5, 20, 20, 10, 20, 20, 5, 20, 20, 10, 20, 20, 2.5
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
    weights = snr_weight, loudness_weight
    trainer = Trainer(network, out / "checkpoint.pt", steps, learning_rate, weights, device, narrow)

    def settled(mixture: Mixture) -> Mixture:
        return mixture._replace(adapt=mixture.adapt and adapt, factorise=mixture.factorise and factorise)

    def supply() -> Iterator[Mixture]:
        mixer: Any = Mixer(Sources(corpus, seed, synthetic=1200), general, seed, seconds, modes)
        indices = range(trainer.progress["mixtures"], 1 << 31)
        queue = 32 if workers else None
        for mixture in DataLoader(
            mixer, None, sampler=indices, num_workers=workers, collate_fn=_as_is, prefetch_factor=queue
        ):
            trainer.progress["mixtures"] += 1
            yield settled(mixture)

    held = Mixer(Sources(held_corpus, 12345, synthetic=30), general, 12345, seconds, modes)
    mixtures, batches = supply(), -(-lanes // _BATCH)
    count = max(1, lanes // batches // seconds)
    rota = itertools.cycle([Lanes(count, shape, ms if shape.causal else None, mixtures) for ms in _ROTA])
    while (done := trainer.progress["step"]) < steps:
        began = time.monotonic()
        for _ in range(min(check_every, steps - done)):
            trainer.update([next(rota) for _ in range(batches)])
        unheard = (settled(held[index]) for index in itertools.count())
        score = trainer.score(Lanes(count, shape, None, unheard), _CHECK_BATCHES)
        with atomic_path(out / "guided.safetensors") as temporary:
            temporary.write_bytes(serialised(trainer.export() | general))
        trainer.progress["seconds"] += time.monotonic() - began
        trainer.save()
        step, minutes = trainer.progress["step"], trainer.progress["seconds"] / 60
        print(f"step {step}: held-out loss {score:.5f} after {minutes:.1f} min", flush=True)


def _decoded(files: list[list[Path]], changed: list[float]) -> Corpus:
    return load_corpus(*files)


def _as_is(mixture: Any) -> Mixture:
    return mixture


if __name__ == "__main__":
    cyclopts.run(train)
