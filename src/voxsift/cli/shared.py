"""What the subcommands share: the options of cleaning, and how they speak."""

import re
import sys
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from voxsift.errors import VoxsiftError
from voxsift.methods import METHODS

if TYPE_CHECKING:
    from voxsift.engine.options import Options
    from voxsift.methods.base import Method

AsJson = Annotated[bool, Parameter(name="--json")]
MethodName = Annotated[
    str | None, Parameter(help=f"One of {', '.join(METHODS)}. By default the profiles' own, or guided.")
]
Settings = Annotated[
    tuple[str, ...],
    Parameter(name="--set", show_default=False, help="A setting of the method, as NAME=VALUE. May be repeated."),
]


@Parameter(name="*", group="Cleaning")
@dataclass(frozen=True, kw_only=True)
class Cleaning:
    voice: Path | None = None
    """A voice profile, or clean speech to learn one from."""
    noise: Annotated[tuple[Path, ...], Parameter(show_default=False)] = ()
    """A noise profile, or a recording of the noise alone. May be repeated."""
    max_reduction_db: Annotated[float | None, Parameter(name="--max-reduction")] = None
    """Limit the cleaning: mix the input back in, this many dB down."""
    latency_ms: Annotated[float | None, Parameter(name="--latency")] = None
    """The most delay to allow, in ms, from 2 up. With it, files get the live model, not the better file model."""
    preset: Literal["listen", "asr", "podcast"] = "listen"
    """Who the result is for: people, a speech recogniser, or a feed (--dereverb --declip --even --loudness -16)."""
    dereverb: Annotated[bool | None, Parameter(negative="--no-dereverb")] = None
    """Also take the room's reverberation out."""
    isolate: bool = False
    """Keep only the near, loud talker; or, with --voice, only that person."""
    declip: Annotated[bool | None, Parameter(negative="--no-declip")] = None
    """Rebuild clipped peaks. For files only."""
    even: Annotated[bool | None, Parameter(negative="--no-even")] = None
    """Bring all talkers to one level. For files only."""
    loudness: float | None = None
    """Set the loudness to this many LUFS, such as -16, with true peaks under -1 dBTP. For files only."""
    link_channels: Annotated[bool | None, Parameter(negative="--no-link-channels")] = None
    """Give all channels one gain, or clean each alone. By default, those that hear one scene are cleaned together."""
    mono: bool = False
    """Combine all channels into one."""
    method: MethodName = None
    settings: Settings = ()

    def options(self) -> "Options":
        from voxsift.engine.options import resolve
        from voxsift.engine.profiles import method_for

        announce_compiling()
        keywords = {name: value for name, value in vars(self).items() if name not in ("method", "settings")}
        return resolve(method=configured(method_for(self.method, self.voice, self.noise), self.settings), **keywords)


DEFAULTS = Cleaning()


def configured(method: "Method", settings: tuple[str, ...]) -> "Method":
    """`method` with each NAME=VALUE applied."""
    changes: dict[str, Any] = {}
    defaults = {field.name: field.default for field in fields(method)}
    for setting in settings:
        name, _, text = setting.partition("=")
        if (name := name.replace("-", "_")) not in defaults:
            raise VoxsiftError(f"{method.name} has no setting {name!r}; it has {', '.join(defaults)}")
        kind: Any = type(defaults[name])
        try:
            changes[name] = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
        except (KeyError, ValueError):
            changes[name] = text  # the method's own check says what was wanted
    return replace(method, **changes)


def announce_compiling() -> None:
    from voxsift.kernels.jit import when_compiling

    when_compiling(lambda: say("compiling for this processor; later runs start at once"))


def printable(text: object) -> str:
    """`text` with anything that could steer a terminal, or is not valid text, written as an escape."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], str(text))


def say(text: str) -> None:
    """One line on standard error."""
    print(f"voxsift: {printable(text)}", file=sys.stderr, flush=True)
