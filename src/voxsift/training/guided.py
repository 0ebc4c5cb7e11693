"""Train the network of `guided`: `python -m voxsift.training.guided SPEECH NOISE OUT`."""

import itertools
import time
from functools import cache, partial
from pathlib import Path

import cyclopts
import joblib
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from voxsift.atomic import atomic_path
from voxsift.kernels.jit import fingerprint
from voxsift.methods.guided.cells import RATE, frames_for
from voxsift.methods.guided.dictionaries import learn_voice_arrays
from voxsift.methods.guided.features import FEATURES, PLAIN_FEATURES
from voxsift.methods.guided.weights import Shape, load_weights, serialised
from voxsift.training.chunks import Layout, chunk_seconds
from voxsift.training.corpus import listing, load_corpus
from voxsift.training.devices import has_bfloat16
from voxsift.training.lanes import Lanes
from voxsift.training.mixtures import Mixer, Mixture
from voxsift.training.network import Network
from voxsift.training.objective import Emphasis
from voxsift.training.sources import Sources
from voxsift.training.supply import Supply, mapped, replayed
from voxsift.training.trainer import Trainer

# A live network's batches take these latencies in turn, in ms. Each has lanes of its own.
_ROTA = 20, 5, 20, 20, 10, 20, 20, 5, 20, 20, 10, 20, 20, 2.5
_BATCH = 12  # seconds that go through a processor at once, which stays in its cache
_CHECK_LANES, _CHECK_BATCHES = 16, 30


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
    dereverb: float = 0,
    isolate: float = 0,
    steps: int = 22000,
    minutes: float = float("inf"),
    lanes: int = 24,
    reuse: int = 1,
    gigabytes: float = 8,
    learning_rate: float = 6.5e-3,
    snr_weight: float = 0.009,
    loudness_weight: float = 0.25,
    factorise: bool = True,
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
        dereverb: The share of mixtures that are for that option. With 1, the weights always take the room out.
        isolate: Likewise. With 0, the weights cannot isolate.
        steps: How many updates to make in all.
        minutes: End after this much training, if that comes first. The learning rate falls in time for it.
        lanes: Seconds of audio per update.
        reuse: How often each mixture is played. For a GPU only: on a CPU, repeats make the small batches noisier.
        gigabytes: Of mixtures to keep on the device for that. The more, the longer until one comes again.
        learning_rate: Shampoo's, at its peak. Adam, for biases and heads, uses a third of it.
        snr_weight: The weight of the error in dB, beside the compressed spectral error.
        loudness_weight: The weight of the audible difference in loudness.
        factorise: For study: without it, train for the setting of that name being off.
        check_every: Steps between checkpoints, each scored on files that are set aside.
        seed: Decides the starting weights and every mixture.
        device: cpu, or cuda for a GPU on Linux.
        bfloat16: Run the network in bfloat16. By default wherever the hardware has it, which is about twice as fast.
        threads: PyTorch's CPU threads.
        workers: Processes that make mixtures.
    """
    threadpool_limits(1, "blas")
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    narrow = has_bfloat16(device) if bfloat16 is None else bfloat16
    files = [listing(folder, skip) for folder in (speech, noise, wordless, rooms)]
    changed = [fingerprint(Path(__file__)), *(path.stat().st_mtime for path in itertools.chain(*files))]
    cached = joblib.Memory(out / "cache", verbose=0).cache(_sources, ignore=["workers"])
    sources, held_sources = cached(files, changed, seed, workers)
    # Weights come with the speech dictionary that their network knows.
    start = load_weights(start_from) if start_from else learn_voice_arrays([x[:24000] for x in sources.corpus.speech])
    general, abilities = {"ar": start["ar"]}, {"isolates": np.ones(1, bool)} if isolate else {}
    base = Shape.of(start) if start_from else Shape()
    features = max(base.features, FEATURES if isolate or 0 < dereverb < 1 else PLAIN_FEATURES)
    shape = Shape(features, *(widths or base[1:4]), directions or base.directions)
    torch.manual_seed(seed)
    network, seconds = Network(shape), chunk_seconds(shape)
    if start_from:
        network.restore(start)
    # An agent that takes another talker for its user interrupts itself, which is worse than missing a step of a word.
    emphasis = Emphasis(snr_weight, loudness_weight, false_alarm=1 + 1.5 * isolate)
    trainer = Trainer(network, out / "checkpoint.pt", learning_rate, emphasis, device, narrow)
    progress = trainer.progress

    def mixture(sources: Sources, index: int) -> Mixture:
        made = Mixer(sources, general, seed, seconds, (dereverb, isolate))[index]
        return made if factorise else made._replace(factorise=False)

    dtype = torch.float16 if narrow and device != "cpu" else torch.float32
    layouts = [Layout(shape, frames_for(RATE, ms if shape.causal else None), dtype) for ms in _ROTA]
    unheard = cache(lambda index: layouts[0].chunked(mixture(held_sources, index)).to(device))
    supply = Supply(partial(mixture, sources), layouts, progress["mixtures"], workers, device)
    batches = -(-lanes // _BATCH) if device == "cpu" else 1
    count, shares = max(1, lanes // batches // seconds), {x: layouts.count(x) / len(layouts) for x in layouts}
    running = {
        layout: Lanes(count, layout, replayed(supply.fresh(layout), reuse, gigabytes * share, seed), device)
        for layout, share in shares.items()
    }
    rota, began = itertools.cycle(running[layout] for layout in layouts), time.monotonic() - progress["seconds"]

    def done() -> float:
        return max(progress["step"] / steps, progress["seconds"] / 60 / minutes)

    while done() < 1:
        trainer.update([next(rota) for _ in range(batches)], done())
        progress.update(mixtures=supply.made, seconds=time.monotonic() - began)
        if progress["step"] % check_every == 0 or done() >= 1:
            checking = Lanes(min(count, _CHECK_LANES), layouts[0], map(unheard, itertools.count()), device)
            score = trainer.score(checking, _CHECK_BATCHES)
            with atomic_path(out / "guided.safetensors") as temporary:
                temporary.write_bytes(serialised(trainer.export() | general | abilities))
            trainer.save()
            print(f"step {progress['step']}: held-out loss {score:.5f}, {progress['seconds'] / 60:.1f} min", flush=True)


def _sources(files: list[list[Path]], changed: list[object], seed: int, workers: int) -> list[Sources]:
    """To train on, and to follow progress."""
    mapper, (speech, noise, wordless, rooms) = partial(mapped, workers=workers), files
    return [Sources(corpus, seed, mapper) for corpus in load_corpus(speech, noise, wordless, rooms, mapper).split()]


if __name__ == "__main__":
    cyclopts.run(train)
