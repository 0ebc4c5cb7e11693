"""Fuzzes the parsers of containers and tags. Needs atheris, and a folder of small files to start from:

python tests/fuzz_containers.py -max_total_time=120 -rss_limit_mb=1024 -timeout=5 -max_len=8192 FOLDER
"""

import io
import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["voxsift.audio.containers"]):
    from voxsift import VoxsiftError
    from voxsift.audio.containers import OGG, Layout, carry_between, chunked, mp4, ogg

ogg._checksum = lambda page: page[22:26]  # or no changed page would be read
WHOLE = [path.read_bytes() for path in sorted(Path(sys.argv[-1]).glob("*.*"))]
OUTPUTS = {Layout(io.BytesIO(data)).container: data for data in WHOLE}


def read(data):
    layout = Layout(io.BytesIO(data))
    list(layout.parts())
    if found := layout.container.samples(layout.body):
        assert 0 <= found.start <= found.stated <= found.end <= len(layout.body)
    with suppress(VoxsiftError):
        chunked.check_sample_slots(layout.body)
    mp4.media_size(layout.body)
    mp4.data_tracks(layout.body)
    if layout.container is OGG:
        list(ogg.resumptions(layout.body))
    output = io.BytesIO(OUTPUTS.get(layout.container, b""))
    carry_between(layout, output)
    assert len(output.getvalue()) < len(OUTPUTS.get(layout.container, b"")) + 2 * len(data) + 4096
    list(Layout(output).parts())


atheris.Setup(sys.argv, read)
atheris.Fuzz()
