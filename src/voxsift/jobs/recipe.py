"""All that decides what becomes of a file, and how a ledger knows it again."""

import hashlib
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from voxsift.engine.options import Options, resolve
from voxsift.engine.samples import check_rate
from voxsift.errors import VoxsiftError

_FIRST_GUIDED = (
    "Guided(adapt=True, factorise={factorise}, guide={guide}, cancel_hum={cancel_hum}, spare=True, weights={weights!r})"
)


@dataclass(frozen=True)
class Recipe:
    options: Options
    noise_from: tuple[float, float] | None = None
    keep: Sequence[tuple[float, float]] = ()
    """Stretches, in seconds, that are not cleaned."""
    keep_channels: Sequence[int] = ()
    rate: int | None = None
    bitrate: float | None = None
    skip_clean: bool = False

    def __post_init__(self) -> None:
        try:
            keep = {(float(start), float(end)) for start, end in self.keep}
            channels = set(map(operator.index, self.keep_channels))
            noise_from = None if self.noise_from is None else tuple(map(float, self.noise_from))
        except (TypeError, ValueError):
            raise VoxsiftError(
                "keep takes a list like [(0, 18)] and noise_from a pair, in seconds; keep_channels a list like [0]"
            ) from None
        for start, end in keep:
            if not 0 <= start < end:
                raise VoxsiftError(f"a stretch to keep must end after it starts, not {start:g}-{end:g} s")
        if min(channels, default=0) < 0:
            raise VoxsiftError("the channels to keep count from 1 in the command, and from 0 in Python")
        if channels and self.options.mono:
            raise VoxsiftError("mono mixes all channels, so none can be kept as it is")
        if not (self.bitrate is None or (isinstance(self.bitrate, Real) and 0 < float(self.bitrate) < math.inf)):
            raise VoxsiftError(f"the bit rate must be a number of kb/s above 0, not {self.bitrate!r}")
        vars(self).update(
            noise_from=noise_from,
            keep=tuple(sorted(keep)),
            keep_channels=tuple(sorted(channels)),
            rate=None if self.rate is None else check_rate(self.rate),
            bitrate=self.bitrate and float(self.bitrate),
        )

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
            described = _FIRST_GUIDED.format(**vars(method)) if method.name == "guided" else method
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
