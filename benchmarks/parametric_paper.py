"""The experiments of "Online Parametric NMF for Speech Enhancement"."""

from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import voxsift
from benchmarks.sets import clips, listing, load, mix, read
from benchmarks.tables import DOCS, interval, publish
from voxsift import MmseGgp, Nonparametric, Parametric, Profile
from voxsift.dsp.codebook import loud_frames
from voxsift.dsp.nmf import train_entries
from voxsift.evaluation.plots import plot_envelopes, save
from voxsift.evaluation.scores import segmental_snr, si_sdr, stoi
from voxsift.methods.papers.banded import EXPONENT

RATE, NOISES, SNRS_DB, FRAMES_MS = (8000, ("babble", "restaurant", "exhibition"), (-5, 0, 5, 10), (5, 10, 25, 50))
GENERAL_MINUTES = 150
METHODS = {
    "ParNMF-abs": Parametric("magnitude"),
    "ParNMF-pow": Parametric("power"),
    "NonParNMF-abs": Nonparametric("magnitude"),
    "NonParNMF-pow": Nonparametric("power"),
    "MMSE-GGP": MmseGgp(),
}
SCORES = {"STOI": (stoi, 3), "Segmental SNR, dB": (segmental_snr, 1), "SI-SDR, dB": (si_sdr, 1)}


def parametric_paper(corpus: Path) -> None:
    """The first paper: its envelopes, its five methods against input SNR, and its claim about low delay."""
    data = Material(corpus)
    method = METHODS["ParNMF-abs"]
    examples = {
        "Speech: 6 of 64 entries": (data.voice(method, True), 11),
        "Babble: 8 entries": (data.noise(method, "babble", 8), 1),
    }
    panels = {
        title: (method.envelopes(profile)[0], method.envelopes(profile)[1][::every])
        for title, (profile, every) in examples.items()
    }
    plot_envelopes(panels, DOCS / "images/envelopes.png")

    rows, leads = [], []
    for specific, condition in ((True, "specific"), (False, "general")):
        results = {name: data.scores(method, specific, SNRS_DB) for name, method in {"Noisy": None, **METHODS}.items()}
        _plot(results, DOCS / f"images/parametric-{condition}.png")
        for name, scores in results.items():
            if (learned := "NMF" in name) or specific:  # the others are the same in both conditions
                rows.append([condition if learned else "none", name, *_cells(scores.mean(axis=(0, 1)), "")])
        for ours, theirs in (
            ("ParNMF-abs", "NonParNMF-abs"),
            ("ParNMF-pow", "NonParNMF-pow"),
            ("ParNMF-abs", "ParNMF-pow"),
            ("ParNMF-abs", "MMSE-GGP"),
        ):
            leads.append(
                [condition, f"{ours} less {theirs}", *_cells((results[ours] - results[theirs]).mean(axis=(0, 1)))]
            )
    publish("parametric-scores", ["Codebooks", "Method", *SCORES], rows)
    publish("parametric-leads", ["Codebooks", "Difference", *SCORES], leads)

    rows = []
    for ms in FRAMES_MS:
        ours, theirs = (
            data.scores(kind(frame_ms=ms), True, [0]).mean(axis=(0, 1)) for kind in (Parametric, Nonparametric)
        )
        rows.append([ms, f"{ours[:, 0].mean():.3f}", f"{theirs[:, 0].mean():.3f}", *_cells(ours - theirs)])
    publish(
        "parametric-delay",
        ["Frame, ms", "ParNMF STOI", "NonParNMF STOI", *(f"Lead in {name}" for name in SCORES)],
        rows,
    )

    rows, speech = [], clips(corpus / "dev/noizeus/clean")[:20]
    for name, method in METHODS.items():
        voice, gains = learn("voice", speech, method) if method.learns else None, []
        for i, pair in enumerate(load(corpus, "noizeus")):
            if i % 30 >= 20:
                noise = data.noise(method, sorted(NOISES)[i // 30], 8) if voice else None
                cleaned = voxsift.enhance(pair.noisy, RATE, method=method, voice=voice, noise=noise)
                gains.append(np.subtract(_scores(pair.clean, cleaned), _scores(pair.clean, pair.noisy)))
        rows.append([name, *_cells(np.array(gains))])
    publish("parametric-noizeus", ["Gain over the input", *SCORES], rows)


def learn(kind, examples, method):
    """A profile from all of the examples' loud frames, which are the same for both methods.

    The product's learners take at most ten minutes, and give `nonparametric` an even sample of all the frames.
    """
    seconds = sum(map(len, examples)) / RATE
    if isinstance(method, Parametric):
        return Profile(kind, method.name, RATE, seconds, method.learn(kind, examples, RATE), asdict(method))
    framing, spectra = method.framing(RATE, None), []
    for clip in examples:
        own = np.abs(np.fft.rfft(loud_frames(clip, framing.size) * framing.analysis_window)) ** EXPONENT[method.domain]
        spectra.append((own / own.mean()).astype(np.float32))
    count = method.speech_entries if kind == "voice" else method.noise_entries
    arrays = {"entries": train_entries(np.vstack(spectra), count, "itakura-saito")[0]}
    return Profile(kind, method.name, RATE, seconds, arrays | {"frequencies": framing.frequencies}, asdict(method))


class Material:
    """Noise is learned from NOIZEUS sentences 1-20, and tested from 21-30."""

    def __init__(self, corpus):
        noizeus, self._corpus = corpus / "dev/noizeus", corpus
        clean = clips(noizeus / "clean")
        self._noises = {
            name: [x - s for x, s in zip(clips(noizeus / f"{name}-0dB"), clean, strict=True)] for name in NOISES
        }
        self._sentences = clips(corpus / "dev/grid-s1/test")
        self.voice, self.noise = cache(self._voice), cache(self._noise)

    def _voice(self, method, specific):
        if isinstance(method, Parametric) and method.domain == "power":  # one codebook serves both
            return self.voice(replace(method, domain="magnitude"), specific)
        return learn("voice", clips(self._corpus / "dev/grid-s1/enrol") if specific else self._general(), method)

    def _general(self):
        examples, speakers, left = [], set(), GENERAL_MINUTES * 60 * RATE
        for path in listing(self._corpus / "train/speech/librispeech-long"):
            examples.append(read(path, RATE)[0][:left])
            speakers.add(path.stem.split("-")[0])
            if not (left := left - len(examples[-1])):
                print(f"general speech: {GENERAL_MINUTES} minutes of {len(speakers)} speakers", flush=True)
                return examples
        raise SystemExit(f"train/speech/librispeech-long holds less than {GENERAL_MINUTES} minutes")

    def _noise(self, method, name, entries):
        return learn("noise", self._noises[name][:20], replace(method, noise_entries=entries))

    def scores(self, method, specific, snrs):
        """(noises, SNRs, sentences, scores)."""
        scores = np.empty((len(NOISES), len(snrs), len(self._sentences), len(SCORES)))
        for n, s, i in np.ndindex(scores.shape[:3]):
            clean, profiles = self._sentences[i], {}
            test = mix(clean, np.concatenate(self._noises[NOISES[n]][20:]), snrs[s], RATE * i)
            if method and method.learns:
                others = [self.noise(method, name, 4) for name in NOISES if name != NOISES[n]] if not specific else None
                profiles = {"voice": self.voice(method, specific), "noise": others or self.noise(method, NOISES[n], 8)}
            scores[n, s, i] = _scores(clean, voxsift.enhance(test, RATE, method=method, **profiles) if method else test)
        return scores


def _scores(clean, test):
    return [score(clean, test, RATE) for score, _ in SCORES.values()]


def _cells(by_sentence, sign="+"):
    return [interval(values, digits, sign) for values, (_, digits) in zip(by_sentence.T, SCORES.values(), strict=True)]


def _plot(results, path):
    figure = Figure(figsize=(11, 6), layout="constrained")
    for (row, column), axes in np.ndenumerate(figure.subplots(2, len(NOISES), sharex=True, sharey="row")):
        for name, scores in results.items():
            axes.plot(SNRS_DB, scores[column, :, :, row].mean(axis=1), "k:" if name == "Noisy" else "o-", label=name)
        axes.set(
            title="" if row else NOISES[column],
            xlabel="Input SNR, dB" * row,
            ylabel="" if column else list(SCORES)[row],
        )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    save(figure, path)
