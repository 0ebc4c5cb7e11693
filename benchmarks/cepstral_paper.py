"""The experiments of the paper on semi-supervised NMF with an MFCC-GMM prior."""

import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import voxsift
from benchmarks.sets import clips, mix, read
from benchmarks.tables import DOCS, interval, publish
from voxsift import Cepstral, SemiSupervised
from voxsift.evaluation.plots import save
from voxsift.evaluation.scores import cepstral_errors, mel_cepstral_distance, sdr
from voxsift.frames.analysis import spectrogram
from voxsift.methods.papers.cepstral.filters import start
from voxsift.methods.papers.cepstral.solver import FAST, PAPER, TIGHT, solve

RATE, SNRS_DB, SENTENCES = 16000, (-15, -10, -5, 0, 5), 4
NOISES = {"white": None, "babble": "babble", "cafe": "cafe", "music": "music-1"}
_PAPER = {"noise_rank": 4, "start_iterations": 500}
PROTOCOLS = {
    "The paper's, 200 of its own sweeps": (
        Cepstral(**_PAPER, prior_weight=1, solver="paper", iterations=200),
        SemiSupervised(**_PAPER, iterations=0),
    ),
    "The paper's, 100 fast iterations": (
        Cepstral(**_PAPER, prior_weight=1, iterations=100),
        SemiSupervised(**_PAPER, iterations=0),
    ),
    "Our defaults": (Cepstral(), SemiSupervised()),
}
SCORES = "Mean-square MFCC distance, dB", "Mel-cepstral distance, dB", "SDR, dB"


def cepstral_paper(corpus: Path) -> None:
    """The second paper: its improvements against input SNR, and the objective against time for both solvers."""
    sentences = clips(corpus / "dev/arctic/test")
    white = np.random.default_rng(0).standard_normal(10 * RATE)
    noises = [white if name is None else read(corpus / f"dev/noise/test/{name}.flac")[0] for name in NOISES.values()]
    shape = len(noises), len(SNRS_DB), SENTENCES
    cases = [
        (clean := sentences[7 * i % len(sentences)], mix(clean, noises[n], SNRS_DB[s], RATE * k))
        for i, (n, s, k) in enumerate(np.ndindex(shape))
    ]
    before = np.array([_scores(clean, noisy) for clean, noisy in cases])
    gains = {
        method: (
            np.array([_scores(clean, voxsift.enhance(noisy, RATE, method=method)) for clean, noisy in cases]) - before
        ).reshape(*shape, -1)
        for method in dict.fromkeys(method for pair in PROTOCOLS.values() for method in pair)
    }
    rows = []
    for protocol, (ours, theirs) in PROTOCOLS.items():
        for label, values in (
            ("`semi-supervised`", gains[theirs]),
            ("`cepstral`", gains[ours]),
            ("**difference**", gains[ours] - gains[theirs]),
        ):
            rows.append([protocol if "semi" in label else "", label, *map(interval, values.reshape(len(cases), -1).T)])
    publish("cepstral-scores", ["Protocol", "Improvement by", *SCORES], rows)
    lead = np.subtract(*(gains[method] for method in PROTOCOLS["Our defaults"]))
    publish(
        "cepstral-noises",
        ["Noise", *SCORES],
        [[name, *map(interval, x.reshape(-1, len(SCORES)).T)] for name, x in zip(NOISES, lead, strict=True)],
    )
    _plot(gains)
    _race([noisy for _, noisy in cases[9::10]])


def _scores(clean, test):
    """Higher is better."""
    mean_square = 10 * np.log10(np.mean(cepstral_errors(clean, test, RATE)[0] ** 2))
    return -mean_square, -mel_cepstral_distance(clean, test, RATE), sdr(clean, test)


def _plot(gains):
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    lines = {f"cepstral: {name.lower()}": (pair[0], "o-") for name, pair in PROTOCOLS.items()}
    lines |= {
        "semi-supervised: the paper's": (SemiSupervised(**_PAPER, iterations=0), "k--"),
        "semi-supervised: our defaults": (SemiSupervised(), "k:"),
    }
    for (row, column), axes in np.ndenumerate(figure.subplots(2, len(NOISES), sharex=True, sharey="row")):
        for label, (method, style) in lines.items():
            axes.plot(SNRS_DB, gains[method][column, :, :, 2 * row].mean(axis=1), style, label=label)
        ylabel = "" if column else ("MFCC distance improvement, dB", "SDR improvement, dB")[row]
        axes.set(title="" if row else list(NOISES)[column], xlabel="Input SNR, dB" * row, ylabel=ylabel)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    save(figure, DOCS / "images/cepstral.png")


def _race(mixtures):
    """How soon the fast solver reaches the objective of 1000 of the paper's sweeps, from the paper's start."""
    figure, rows = Figure(figsize=(9, 3.5), layout="constrained"), []
    for axes, weight in zip(figure.subplots(1, 2), (1, 3), strict=True):
        method, counts, ratios = Cepstral(**_PAPER, prior_weight=weight), [], []
        framing = method.framing(RATE, None)
        for noisy in mixtures:
            spectra = np.abs(spectrogram(noisy, framing))
            problem, fit = start(method.setup(framing), spectra / spectra.mean())
            goal, seconds = _timed(problem, fit, "paper", 1000)
            count, taken = next(
                (n, run[1]) for n in range(1, 1000) if (run := _timed(problem, fit, "fast", n))[0] <= goal
            )
            counts.append(count)
            ratios.append(seconds / taken)
        rows.append(
            [weight, f"{np.median(counts):g}", f"{np.median(ratios):.0f}x ({min(ratios):.0f} to {max(ratios):.0f})"]
        )
        for solver, most in (("paper", 3000), ("tight", 500), ("fast", 100)):
            values, times = zip(
                *(_timed(problem, fit, solver, n) for n in np.unique(np.geomspace(1, most, 9).astype(int))), strict=True
            )
            axes.semilogx(times, values, ".-", label=solver)
        axes.set(title=f"lambda = {weight}", xlabel="CPU seconds", ylabel="Objective J")
        axes.legend()
    publish("cepstral-solver", ["lambda", "Fast iterations needed", "Speed-up: median (range)"], rows)
    save(figure, DOCS / "images/solvers.png")


def _timed(problem, fit, solver, iterations):
    began = time.process_time()
    _, objective = solve(problem, fit, {"paper": PAPER, "tight": TIGHT, "fast": FAST}[solver], iterations)
    return objective, time.process_time() - began
