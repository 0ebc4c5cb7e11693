"""Which stages run, and in which order, for which options."""

from voxsift.engine.options import Options
from voxsift.engine.witness import Witness
from voxsift.methods.base import Starter
from voxsift.stages.base import Feed, Stage
from voxsift.stages.channels import Link, Mix
from voxsift.stages.hum import Hum
from voxsift.stages.treble import Treble


def assemble(feed: Feed, options: Options, start_method: Starter, *, causal: bool) -> list[Stage]:
    """The stages between analysis and synthesis. If `causal`, none may look ahead."""
    stages: list[Stage] = []

    def out() -> Feed:
        return stages[-1].out if stages else feed

    if options.method.wants_hum_removed:
        stages.append(Hum(out()))
    stages.append(method := start_method(out()))
    if method.modelled < feed.framing.bins:
        stages.append(Treble(method, method.modelled))
    if feed.detail:
        stages.append(Witness(out(), method))
    if options.link_channels and out().channels > 1:
        stages.append(Link(out(), method))
    if options.mono and out().channels > 1:
        stages.append(Mix(out()))
    return stages
