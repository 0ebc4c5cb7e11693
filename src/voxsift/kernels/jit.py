"""How every kernel is compiled."""

import gc
import hashlib
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba.extending
import rocket_fft
from numba.core import codegen, compiler, event

_F = TypeVar("_F", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (voxsift[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: _F) -> _F:
    """Compile `function` on first use, with the GIL released, and keep the machine code on disk."""
    return cast(_F, _cached(numba.njit, function))


@cache
def entry(function: Callable[..., None], signature: Any) -> Any:
    """Compile `function` now, like `inner`, to be called by its address, and keep the machine code on disk."""
    return _cached(partial(numba.cfunc, signature, _nrt=False), function)  # type: ignore[call-arg]


def inner(function: _F) -> _F:
    """Like `kernel`, for a function that only kernels call: it compiles sooner, and is cached with them.

    It may not allocate or return an array, and in exchange counts no references.
    """
    numba.extending.register_jitable(no_cfunc_wrapper=True, _nrt=False, pipeline_class=_InnerCompiler, **_OPTIONS)(
        function
    )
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


class _InnerLibrary(codegen.JITCodeLibrary):
    """Numba would optimise an inner function and generate its machine code, and again within each caller above it.

    This keeps the function for its callers to link, and has only the outermost one do that work.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in ((self._shared_module, "linkonce_odr"), (self._final_module, "available_externally")):
            for function in module.functions:
                if not function.is_declaration and (
                    module is self._final_module or function.linkage.name == "external"
                ):
                    function.linkage = linkage


class _Compiler(compiler.Compiler):
    """Pauses the garbage collector, whose sweeps over Numba's many objects would take a fifth of the time."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()


class _InnerCompiler(_Compiler):
    def compile_extra(self, func: Callable[..., Any]) -> Any:
        self.state.library = _InnerLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


def _cached(decorator: Callable[..., Any], function: Callable[..., Any]) -> Any:
    function.__qualname__ = f"{function.__name__}_{fingerprint(Path(function.__code__.co_filename))}"
    try:
        return decorator(cache=True, pipeline_class=_Compiler, **_OPTIONS)(function)
    except RuntimeError:  # Numba found no folder that it may write to
        return decorator(pipeline_class=_Compiler, **_OPTIONS)(function)


@cache
def fingerprint(source: Path) -> str:
    """A hash of `source`, the modules of this package that it can reach, and the libraries' versions.

    Numba's cache notices a change only in a kernel's own file. So this ends the name of its cache file.
    """
    reached = [source]
    for path in reached:
        reached += [module for module in _imports(path) if module not in reached]
    versions = " ".join(library.__version__ for library in (llvmlite, numba, rocket_fft))
    return hashlib.sha256(b"".join([versions.encode(), *map(Path.read_bytes, reached)])).hexdigest()[:8]


@cache
def _imports(source: Path) -> list[Path]:
    found = []
    for module, names in _IMPORT.findall(source.read_text("utf-8")):
        path = _ROOT.joinpath(*module.split("."))
        inside = ["__init__", *re.findall(r"\w+", names)] if path.is_dir() else []
        found += [path.with_suffix(".py"), *(path / f"{name}.py" for name in inside)]
    return [path for path in dict.fromkeys(found) if path.is_file()]
