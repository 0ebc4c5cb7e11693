"""Which stages run, and in which order, for which options."""

from functools import lru_cache
from typing import cast

from voxsift.engine.options import Options
from voxsift.engine.witness import Witness
from voxsift.methods.base import Method, MethodStage, Request, Starter
from voxsift.methods.guided import Guided
from voxsift.stages.base import CompiledStage, Feed, Stage
from voxsift.stages.channels import Link, Mix, Thin
from voxsift.stages.hum import Hum
from voxsift.stages.microphones import Microphones
from voxsift.stages.plan import all_together
from voxsift.stages.room import Room
from voxsift.stages.treble import Treble


def assemble(feed: Feed, options: Options, *, causal: bool) -> list[Stage]:
    """The stages between analysis and synthesis. If `causal`, none may look ahead."""
    stages: list[Stage] = []
    several = feed.channels > 1
    scout = options.method.scout() if several and options.link_channels is None else None
    deciding = scout is not None
    plan = all_together(feed.channels) if several and options.link_channels else None

    def out() -> Feed:
        return stages[-1].out if stages else feed

    def start(method: Method, feed: Feed, **asked: bool) -> MethodStage:
        request = Request(feed.framing, voice=options.voice, noise=options.noise, **asked)
        return _prepared(method, method.stamp(), request)(feed)

    if options.method.wants_hum_removed:
        stages.append(Hum(out()))
    if scout is not None:
        scouts = cast(CompiledStage, start(scout, out()._replace(detail=False), causal=True))
        leaders_only = options.mono and not options.dereverb
        stages.append(microphones := Microphones(out(), scouts, causal=causal, leaders_only=leaders_only))
        plan = microphones.plan
    if options.dereverb:
        stages.append(Room(out(), causal=causal, plan=plan))
    if deciding:
        stages.append(Thin(out(), microphones.plan, leaders_only=options.mono))
    method = start(options.method, out(), causal=causal, dereverb=options.dereverb, isolate=options.isolate)
    stages.append(method)
    if method.modelled < feed.framing.bins:
        stages.append(Treble(method, method.modelled, gated=isinstance(options.method, Guided)))
    if feed.detail:
        stages.append(Witness(out(), method, plan if deciding else None))
    if plan is not None and not (deciding and options.mono):
        stages.append(Link(out(), method, plan))
    if several and options.mono:
        stages.append(Mix(out(), plan if deciding else None))
    return stages


@lru_cache(maxsize=16)
def _prepared(method: Method, stamp: str, request: Request) -> Starter:
    return method.prepare(request)
