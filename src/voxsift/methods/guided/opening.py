"""Sparing the first word.

Before it has heard the talker, the network can take a loud, high syllable for a bark or a horn. Losing a word is worse
than keeping a bark, so at first a harmonic that stands far above the modelled noise keeps most of its amplitude.
"""

import numpy as np

from voxsift.kernels.jit import inner
from voxsift.kernels.simd import log, sigmoid
from voxsift.methods.guided.dictionaries import COMB_CELLS
from voxsift.methods.guided.gains import GAIN, ODDS, PAST_LOG_ODDS, PAST_NOISE, PAST_Y, Decision

OPENING_STEPS = 70
_SPEECHLIKE = 0.3  # on the scale of the LOG_ODDS feature: the speech part is twice the noise part


@inner
def spare_opening(decision: Decision, then: np.ndarray) -> None:
    """Raise the log-odds just decided to a floor, which passes even odds at 17 dB above the noise."""
    odds, gain = decision.cells[ODDS], decision.cells[GAIN]
    for c in range(COMB_CELLS):
        if then[PAST_LOG_ODDS, c] > _SPEECHLIKE:
            least = np.float32(min(3 * (log(then[PAST_Y, c] / then[PAST_NOISE, c]) - 2), 0.5))
            if least > max(odds[c], np.float32(-2)):
                odds[c], gain[c] = least, sigmoid(least)
