"""What the web pages share. Each is one file that loads nothing, and takes users' text only as data."""

import base64
import html
import io
import json
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np
import soundfile
import soxr

_RATE = 32000


def write_page(path: Path, template: str, title: str, data: object) -> None:
    frame, body = ((files(__package__) / name).read_text("utf-8") for name in ("page.html", template))
    script = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    page = Template(frame).substitute(title=html.escape(title), data=script, body=body)
    path.write_text(page, "utf-8", "replace")


def playable(sounds: dict[str, tuple[np.ndarray, int]]) -> dict[str, str]:
    """Mono sounds and their rates as MP3, at their relative levels and at a constant bit rate, in which browsers
    seek exactly."""
    peak = max(1.0, *(np.abs(sound).max(initial=0) for sound, _ in sounds.values()))
    result = {}
    for name, (sound, rate) in sounds.items():
        resampled, file = soxr.resample(sound / peak, rate, _RATE), io.BytesIO()
        soundfile.write(file, resampled, _RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=0.8)
        result[name] = encoded(file.getvalue())
    return result


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
