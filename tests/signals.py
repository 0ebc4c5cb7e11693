import numpy as np


def noisy_speech(r, s):
    import soundfile as sf

    c = sf.read("/work/shared/corpus/dev/arctic/enrol/bdl/00.opus", dtype="f4".replace("f4", "float32"))[0][
        : r * s
    ]
    return c, c + 0.02 * np.random.default_rng(0).standard_normal(len(c), "f4")
