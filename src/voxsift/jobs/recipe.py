"""All that decides what becomes of a file, and how a ledger knows it again."""

import hashlib
from dataclasses import dataclass, fields
from typing import Any

from voxsift.engine.options import Options, resolve

_FIRST_GUIDED = "Guided(adapt=True, factorise=True, guide=True, cancel_hum=True, spare=True, weights='')"


@dataclass(frozen=True)
class Recipe:
    options: Options
    noise_from: tuple[float, float] | None = None

    def digests(self) -> list[str]:
        """The fingerprint of the settings; then the one that 0.1.0 gave them, if it had them all.

        Only what differs from the defaults counts, so a release that adds a setting still knows older ledgers.
        """
        options, method = self.options, self.options.method
        profiles = [profile and profile.digest for profile in (options.voice, *options.noise)]
        chosen = _changes(options, resolve(method=method)) | _changes(self, Recipe(options))
        tuned = _changes(method, type(method)())
        texts = [repr((method.name, sorted(tuned.items()), sorted(chosen.items()), profiles, method.stamp()))]
        if chosen.keys() <= {"voice", "noise", "max_reduction_db", "latency_ms", "link_channels", "noise_from"}:
            described = _FIRST_GUIDED if method.name == "guided" and not tuned else method
            texts.append(
                f"('0.1.0', Recipe(options=Options(method={described}"
                f", voice={options.voice}, noise={options.noise}, max_reduction_db={options.max_reduction_db}"
                f", latency_ms={options.latency_ms}, link_channels={bool(options.link_channels)})"
                f", noise_from={self.noise_from}), {profiles}, {method.stamp()!r})"
            )
        return [hashlib.sha256(text.encode()).hexdigest()[:32] for text in texts]


def _changes(settings: Any, defaults: Any) -> dict[str, Any]:
    names = (field.name for field in fields(settings))
    return {name: getattr(settings, name) for name in names if getattr(settings, name) != getattr(defaults, name)}
