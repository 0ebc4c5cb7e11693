"""The methods: the stages that tell speech from noise. Each is registered here by name and imported when asked for."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from voxsift.errors import VoxsiftError

if TYPE_CHECKING:
    from voxsift.methods.base import Method

DEFAULT = "guided"
METHODS = {
    "guided": "guided:Guided",
    "parametric": "papers.parametric:Parametric",
    "nonparametric": "papers.nonparametric:Nonparametric",
    "mmse-ggp": "papers.mmse_ggp:MmseGgp",
    "cepstral": "papers.cepstral:Cepstral",
    "semi-supervised": "papers.cepstral:SemiSupervised",
}


def method_class(name: str) -> type[Method]:
    """The settings class of the method called `name`."""
    if not isinstance(name, str) or name not in METHODS:
        raise VoxsiftError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    return resolve_name(f"{__name__}.{METHODS[name]}")
