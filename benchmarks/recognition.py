"""Word error rates of real recognisers on the known-noise set. Needs torch, transformers and jiwer."""

import re
from functools import cache, partial
from pathlib import Path

import numpy as np

import voxsift
from benchmarks.scoring import remembered
from benchmarks.sets import load
from benchmarks.tables import publish

WAV2VEC, TINY, BASE = "facebook/wav2vec2-base-960h", "openai/whisper-tiny", "openai/whisper-base"


def recognition(corpus: Path) -> None:
    """Report both presets on the sentences with odd numbers, noisy and clean."""
    pairs, asr = _half(corpus, 1), partial(voxsift.enhance, preset="asr")
    systems = {"Noisy": _unchanged, '`preset="listen"`': voxsift.enhance, '`preset="asr"`': asr}
    _compare("recognition", corpus, pairs, systems, (WAV2VEC, TINY, BASE))
    clean = list({pair.name: pair._replace(noisy=pair.clean) for pair in pairs}.values())
    _compare("recognition-clean", corpus, clean, {"Clean": _unchanged, '`preset="asr"`': asr}, (WAV2VEC, TINY, BASE))


def transcript(model, samples):
    """Of sound at 16 kHz, in lower case and without punctuation."""
    return _normalised(_recognised(model, np.ascontiguousarray(samples)))


def word_errors(truth, heard):
    import jiwer

    found = jiwer.process_words(truth, heard)
    return found.substitutions + found.deletions + found.insertions


def _half(corpus, parity):
    return [pair for pair in load(corpus, "known-noise") if int(pair.name[-1]) % 2 == parity]


def _unchanged(samples, rate):
    return samples


def _compare(name, corpus, pairs, systems, models):
    """Each cell is the error rate, and a 95% interval of its change from the first row, by resampling sentences."""
    texts = dict(line.split("\t") for line in (corpus / "dev/arctic/transcripts.tsv").read_text().splitlines())
    truths = [_normalised(texts[pair.name]) for pair in pairs]
    sentence = np.unique([pair.name for pair in pairs], return_inverse=True)[1]
    words = np.bincount(sentence, [len(truth.split()) for truth in truths])
    draws, first, rows = np.random.default_rng(0).integers(len(words), size=(2000, len(words))), {}, []
    for label, system in systems.items():
        signals, row = [system(pair.noisy, pair.rate) for pair in pairs], [label]
        for model in models:
            errors = np.bincount(sentence, list(map(word_errors, truths, (transcript(model, x) for x in signals))))
            change = (errors - first.setdefault(model, errors))[draws].sum(axis=1) / words[draws].sum(axis=1)
            spread = " ({:+.1f} to {:+.1f})".format(*100 * np.quantile(change, [0.025, 0.975])) if rows else ""
            row.append(f"{100 * errors.sum() / words.sum():.1f}{spread}")
        rows.append(row)
        print(row, flush=True)
    publish(name, ["", *(model.split("/")[1] for model in models)], rows)


def _normalised(text):
    return " ".join(re.sub(r"[^a-z0-9 ]", "", text.lower().replace("-", " ")).split())


@remembered
def _recognised(model, samples):
    import torch

    processor, network = _recogniser(model)
    inputs = processor(samples, sampling_rate=16000, return_tensors="pt")
    with torch.inference_mode():
        if model == WAV2VEC:
            return processor.batch_decode(network(**inputs).logits.argmax(-1))[0]
        most = max(40, len(samples) // 2000)  # tokens, which bounds the errors of a transcript that goes in circles
        tokens = network.generate(**inputs, language="en", task="transcribe", max_new_tokens=most, num_beams=1)
        return processor.batch_decode(tokens, skip_special_tokens=True)[0]


@cache
def _recogniser(model):
    import transformers

    transformers.logging.set_verbosity_error()
    kind = transformers.AutoModelForCTC if model == WAV2VEC else transformers.AutoModelForSpeechSeq2Seq
    return transformers.AutoProcessor.from_pretrained(model), kind.from_pretrained(model).eval()
