"""The training recipe. These need the `train` extra."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import voxsift
from helpers import error_db, write
from voxsift.evaluation.synthetic import noisy_speech
from voxsift.store.profile import BUNDLED

torch = pytest.importorskip("torch")

from voxsift.methods.guided.cells import frames_for  # noqa: E402
from voxsift.methods.guided.dictionaries import lay_out, learn_voice_arrays  # noqa: E402
from voxsift.methods.guided.weights import AHEAD, Shape, load_weights, serialised  # noqa: E402
from voxsift.training.chunks import Layout, chunk_seconds  # noqa: E402
from voxsift.training.corpus import Corpus  # noqa: E402
from voxsift.training.guided import train  # noqa: E402
from voxsift.training.lanes import Lanes  # noqa: E402
from voxsift.training.mixtures import Mixer, Mixture  # noqa: E402
from voxsift.training.network import Network, blank_memory  # noqa: E402
from voxsift.training.objective import clean_spectra, overlap_add  # noqa: E402
from voxsift.training.shampoo import Shampoo  # noqa: E402
from voxsift.training.sources import Sources  # noqa: E402
from voxsift.training.supply import replayed  # noqa: E402


def stirred(shape):
    torch.manual_seed(0)
    network = Network(shape)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
    return network


@pytest.mark.parametrize(
    ("shape", "latency_ms", "modes"),
    [
        (Shape(), 20, False),
        (Shape(14), 5, False),
        (Shape(24, 48, 32, 16, "FF"), 20, True),
        (Shape(24, directions="FBF"), None, True),
    ],
)
def test_the_product_equals_what_is_trained(shape, latency_ms, modes, tmp_path, monkeypatch):
    """From samples to samples, with hum to subtract, and with the room stage where it is asked for."""
    monkeypatch.setattr("voxsift.methods.guided.files._REHEARSAL", 0)  # training hears an opening once
    network, (clean, noisy) = stirred(shape), noisy_speech(16000, 9)
    general = {"ar": learn_voice_arrays([clean])["ar"]}
    (tmp_path / "w").write_bytes(serialised(network.export() | general | {"isolates": np.ones(1, bool)}))
    voice, noise = voxsift.learn_voice(clean, 16000), voxsift.learn_noise(noisy - clean, 16000)
    chunk, chunks = 16000 * chunk_seconds(shape), 3 if shape.causal else 1
    noisy = (noisy + noisy.std() * np.sin(np.arange(len(noisy)) * np.pi / 160)).astype("f4")[: chunk * chunks]
    method = voxsift.Guided(weights=str(tmp_path / "w"))
    aims = {"dereverb": modes, "isolate": modes}
    ours = voxsift.enhance(noisy, 16000, method=method, voice=voice, noise=noise, latency_ms=latency_ms, **aims)

    dictionaries = lay_out(16000, general, voice.arrays, [noise.arrays], **aims)
    layout = Layout(shape, frames_for(16000, latency_ms))
    lanes = Lanes(1, layout, iter([layout.chunked(Mixture(noisy, clean[: len(noisy)], 16000, dictionaries, True))]))
    for start in range(0, len(noisy), chunk):
        lanes.advance()
        batch, memory = lanes.batch()
        with torch.no_grad():
            outputs, _, memory = network(batch.features, memory, lanes.mode, lanes.framing.stride)
            spectra = clean_spectra(outputs, batch, lanes.mode, lanes.framing)
        lanes.remember(memory)
        trained = overlap_add(spectra, lanes.framing)[0].numpy()
        # The product hears one frame of the silence after the end, which backward blocks pass on.
        assert error_db(ours[start : start + len(trained)], trained) < (-55 if shape.causal else -35)


@pytest.mark.parametrize("name", ["guided", "dereverb", "isolate", "files", "files-isolate"])
def test_exported_weights_can_be_restored(name):
    bundled = load_weights(BUNDLED / f"{name}.safetensors")
    network = Network(Shape.of(bundled))
    network.restore(bundled)
    exported = network.export()
    for layer in bundled.keys() - {"ar", "isolates"}:
        np.testing.assert_allclose(exported[layer], bundled[layer], atol=1e-6)


def test_a_larger_network_starts_as_the_smaller_one():
    small, large = stirred(Shape(14)), Network(Shape(24, 48, 64, 112, "FBF"))
    large.restore(small.export())
    features = torch.randn(9, 2, 128, 24)
    with torch.no_grad():
        ours, theirs = (
            network(features[..., : network.shape.features].contiguous(), blank_memory(network.shape, 2), AHEAD, 1)[0]
            for network in (large, small)
        )
    assert theirs.std() > 0.01
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


def test_shampoo_recovers_a_planted_matrix_from_badly_scaled_inputs():
    torch.manual_seed(0)
    planted = torch.randn(6, 12)
    mixing = torch.logspace(-1.5, 0, 12)[:, None] * torch.linalg.qr(torch.randn(12, 12))[0]
    matrix, unused, rate = torch.zeros(6, 12, requires_grad=True), torch.ones(3, 3, requires_grad=True), torch.ones(())
    optimiser = Shampoo([matrix, unused], rate, 0)
    for step in range(600):
        optimiser.zero_grad()
        ((torch.randn(16, 12) @ mixing @ (matrix - planted).T).square().mean() + 0 * unused.sum()).backward()
        rate.fill_(0.04 * (1 - step / 600))
        optimiser.step()
        if step % 20 == 2:
            optimiser.refresh()
    assert (matrix - planted).norm() < 0.02 * planted.norm()
    assert (unused == 1).all()


def test_the_lstm_for_gpus_equals_pytorchs():
    pytest.importorskip("triton")
    assert float(subprocess.check_output([sys.executable, Path(__file__).with_name("fused_lstm.py")])) < 1e-4


@pytest.mark.parametrize("reuse", [1, 4])
def test_each_mixture_is_played_when_new_and_replayed_only_while_it_is_kept(reuse):
    fresh = (torch.full((250,), float(number)) for number in range(200))
    played = np.array([rows[0].item() for rows in replayed(fresh, reuse, 10e-6, 0)]).reshape(200, reuse)
    ages = np.arange(200)[:, None] - played
    assert not ages[:, 0].any()
    assert set(ages.ravel()) == set(range(11 if reuse > 1 else 1))


def test_mixtures_are_seeded_finite_and_ask_for_less_than_they_hold():
    speech, noisy = zip(*(noisy_speech(16000, 4, seed) for seed in range(2)), strict=True)
    corpus = Corpus([x / x.std() for x in speech], [(noisy[0] - speech[0]) * 30], [], [])
    general = learn_voice_arrays(speech)
    mixer, twin = (Mixer(Sources(corpus, 0), general, 0, 2, (0.3, 0.3)) for _ in range(2))
    mixtures = [mixer[index] for index in range(40)]
    np.testing.assert_array_equal(twin[17].noisy, mixtures[17].noisy)
    assert all(len(m.noisy) == len(m.clean) and len(m.clean) % 32000 == 0 for m in mixtures)
    snrs = [-error_db(m.noisy, m.clean) for m in mixtures]
    assert np.isfinite(snrs).all()
    assert min(snrs) < 0 < np.median(snrs) < 20 < max(snrs)


def test_the_recipe_is_seeded_and_resumes_and_its_weights_run(tmp_path, capsys):
    for seed in range(4):
        speech, noisy = noisy_speech(16000, 3, seed)
        write(tmp_path / f"speech/{seed}.wav", speech + 1e-3 * noisy)
        write(tmp_path / f"noise/{seed}.wav", noisy - speech)

    def run(name, steps, **aims):
        train(tmp_path / "speech", tmp_path / "noise", tmp_path / name, steps=steps, lanes=1, workers=0, **aims)
        return (tmp_path / name / "guided.safetensors").read_bytes()

    assert run("a", 4) == run("b", 4)
    capsys.readouterr()
    run("a", 6)
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == ["step 6"]
    method = voxsift.Guided(weights=str(tmp_path / "a/guided.safetensors"))
    assert 0.1 < voxsift.enhance(noisy, 16000, method=method).std() / noisy.std() < 1

    run("c", 1, isolate=0.5)
    assert voxsift.enhance(
        noisy, 16000, isolate=True, method=voxsift.Guided(weights=tmp_path / "c/guided.safetensors")
    ).any()
