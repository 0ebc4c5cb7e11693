"""Remove noise from speech, in files and live, on one CPU core."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voxsift.engine.arrays import Decomposition as Decomposition
    from voxsift.engine.arrays import decompose as decompose
    from voxsift.engine.arrays import enhance as enhance
    from voxsift.engine.assess import Assessment as Assessment
    from voxsift.engine.assess import assess as assess
    from voxsift.engine.learn import learn_noise as learn_noise
    from voxsift.engine.learn import learn_voice as learn_voice
    from voxsift.engine.stream import Stream as Stream
    from voxsift.errors import VoxsiftError as VoxsiftError
    from voxsift.jobs.file import enhance_file as enhance_file
    from voxsift.methods.guided import Guided as Guided
    from voxsift.methods.papers.cepstral import Cepstral as Cepstral
    from voxsift.methods.papers.cepstral import SemiSupervised as SemiSupervised
    from voxsift.methods.papers.mmse_ggp import MmseGgp as MmseGgp
    from voxsift.methods.papers.nonparametric import Nonparametric as Nonparametric
    from voxsift.methods.papers.parametric import Parametric as Parametric
    from voxsift.store.profile import Profile as Profile

# Names load on first use, so that `voxsift --help` does not wait for Numba.
_HOMES = {
    "Assessment": "engine.assess",
    "Cepstral": "methods.papers.cepstral",
    "Decomposition": "engine.arrays",
    "Guided": "methods.guided",
    "MmseGgp": "methods.papers.mmse_ggp",
    "Nonparametric": "methods.papers.nonparametric",
    "Parametric": "methods.papers.parametric",
    "Profile": "store.profile",
    "SemiSupervised": "methods.papers.cepstral",
    "Stream": "engine.stream",
    "VoxsiftError": "errors",
    "assess": "engine.assess",
    "decompose": "engine.arrays",
    "enhance": "engine.arrays",
    "enhance_file": "jobs.file",
    "learn_noise": "engine.learn",
    "learn_voice": "engine.learn",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
