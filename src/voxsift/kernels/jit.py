"""How every kernel is compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba.extending
from numba.core import event

_F = TypeVar("_F", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}

# Numba's cache notices a change only in a kernel's own file, and survives an upgrade. So a kernel's name, which
# names its cache file, ends in a hash of everything that kernels can call.
_FOLDERS = "kernels", "frames", "dsp", "stages", "methods"
_SOURCES = [path for folder in _FOLDERS for path in (Path(__file__).parents[1] / folder).rglob("*.py")]
_VERSION = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(_SOURCES)))).hexdigest()[:8]


def kernel(function: _F) -> _F:
    """Compile `function` on first use, with the GIL released, and keep the machine code on disk."""
    function.__qualname__ += f"_{_VERSION}"
    try:
        return cast(_F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found no folder that it may write to
        return cast(_F, numba.njit(**_OPTIONS)(function))


def inner(function: _F) -> _F:
    """Like `kernel`, for a function that only kernels call: it compiles sooner, and is cached with them.

    It may not allocate or return an array, and in exchange counts no references.
    """
    numba.extending.register_jitable(no_cfunc_wrapper=True, _nrt=False, **_OPTIONS)(function)
    return function


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's `intrinsic`. Kernels call the result without the typer's first argument."""
    return numba.extending.intrinsic(typer)


def when_compiling(notify: Callable[[], None]) -> None:
    """Call `notify` once, if any kernel turns out not to be in the cache."""

    class Once(event.Listener):
        told = False

        def on_start(self, _: object) -> None:
            if not self.told:
                self.told = True
                notify()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Once())
