"""`voxsift demo`."""

import tempfile
from pathlib import Path

from voxsift.cli.shared import announce_compiling, printable


def demo(folder: Path | None = None, /, *, overwrite: bool = False) -> None:
    """Make a noisy example of synthetic speech, clean it, and say where both are.

    Args:
        folder: Where to put them. By default a new temporary folder.
        overwrite: Replace the files of an earlier demo.
    """
    import soundfile

    from voxsift.atomic import atomic_path
    from voxsift.audio.files import read_whole
    from voxsift.audio.uncompressed import native
    from voxsift.evaluation.scores import si_sdr
    from voxsift.evaluation.synthetic import noisy_speech
    from voxsift.jobs.file import enhance_file
    from voxsift.jobs.plan import check_extra, default_output

    announce_compiling()
    noisy_path = (folder or Path(tempfile.mkdtemp(prefix="voxsift-demo-"))) / "demo.wav"
    for path in (noisy_path, default_output(noisy_path)):
        check_extra(path, [], overwrite=overwrite)
    speech, noisy = noisy_speech(16000, 6)
    with atomic_path(noisy_path) as draft:
        soundfile.write(native(draft), noisy, 16000, format="WAV")
    clean_path = enhance_file(noisy_path, overwrite=overwrite)
    for label, path in (("noisy:  ", noisy_path), ("cleaned:", clean_path)):
        print(f"{label} {printable(path)}  (SI-SDR {si_sdr(speech, read_whole(path)[0][:, 0]):.1f} dB)")
