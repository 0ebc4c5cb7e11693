"""The training recipe. These need the `train` extra."""

import numpy as np
import pytest
import safetensors.numpy

import voxsift
from helpers import write
from voxsift.evaluation.synthetic import noisy_speech
from voxsift.store.profile import BUNDLED

torch = pytest.importorskip("torch")

from voxsift.methods.guided.cells import stride_of  # noqa: E402
from voxsift.methods.guided.dictionaries import lay_out, learn_voice_arrays  # noqa: E402
from voxsift.methods.guided.network import AHEAD, LOW_DELAY, STANDARD  # noqa: E402
from voxsift.training.guided import train  # noqa: E402
from voxsift.training.lanes import Lanes  # noqa: E402
from voxsift.training.mixtures import CHUNK, Mixture  # noqa: E402
from voxsift.training.network import Network  # noqa: E402
from voxsift.training.objective import clean_spectra, overlap_add  # noqa: E402


@pytest.mark.parametrize(("mode", "latency_ms"), [(STANDARD, 20), (LOW_DELAY, 5), (AHEAD, None)])
def test_the_run_time_network_equals_the_trained_one(mode, latency_ms, tmp_path):
    torch.manual_seed(0)
    network = Network()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
    clean, noisy = noisy_speech(16000, 9)
    general = learn_voice_arrays([clean])
    safetensors.numpy.save_file(network.export() | general, tmp_path / "w")
    voice, noise = voxsift.learn_voice(clean, 16000), voxsift.learn_noise(noisy - clean, 16000)
    adapt = mode != AHEAD  # with look-ahead, a period's last frames are learned one period later in training
    method = voxsift.Guided(weights=str(tmp_path / "w"), adapt=adapt, spare=False, cancel_hum=False)
    ours = voxsift.enhance(
        noisy, 16000, method=method, voice=voice, noise=noise, latency_ms=latency_ms, max_reduction_db=np.inf
    )

    mixture = Mixture(noisy, clean, 16000, lay_out(16000, general, voice.arrays, [noise.arrays]), adapt, True)
    lanes = Lanes(1, mode, latency_ms, iter([mixture]))
    for start in range(0, 3 * CHUNK, CHUNK):
        batch = lanes.advance()
        with torch.no_grad():
            outputs, _, lanes.memory = network(batch.features, lanes.memory, mode, stride_of(lanes.framing))
            spectra, gains = clean_spectra(outputs, batch, mode, lanes.framing)
        lanes.adapt(gains)
        trained = overlap_add(spectra, lanes.framing)[0].numpy()
        np.testing.assert_allclose(ours[start : start + len(trained)], trained, atol=2e-4 * np.abs(trained).max())


def test_exported_weights_can_be_restored():
    bundled = safetensors.numpy.load_file(BUNDLED / "guided.safetensors")
    network = Network()
    network.restore(bundled)
    for name, layer in network.export().items():
        np.testing.assert_allclose(layer, bundled[name], atol=1e-6)


def test_the_recipe_is_seeded_and_resumes_and_its_weights_run(tmp_path, capsys):
    for seed in range(4):
        speech, noisy = noisy_speech(16000, 3, seed)
        write(tmp_path / f"speech/{seed}.wav", speech + 1e-3 * noisy)
        write(tmp_path / f"noise/{seed}.wav", noisy - speech)

    def run(name, steps):
        train(tmp_path / "speech", tmp_path / "noise", tmp_path / name, steps=steps, lanes=2, workers=0)
        return (tmp_path / name / "guided.safetensors").read_bytes()

    assert run("a", 4) == run("b", 4)
    capsys.readouterr()
    run("a", 6)
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == ["step 6"]
    method = voxsift.Guided(weights=str(tmp_path / "a/guided.safetensors"))
    assert 0.1 < voxsift.enhance(noisy, 16000, method=method).std() / noisy.std() < 1
