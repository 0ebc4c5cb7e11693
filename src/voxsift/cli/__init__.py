"""The `voxsift` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence

import cyclopts

import voxsift
from voxsift.cli.assess import assess
from voxsift.cli.demo import demo
from voxsift.cli.enhance import enhance
from voxsift.cli.evaluate import evaluate
from voxsift.cli.live import live, stream
from voxsift.cli.profiles import inspect, learn
from voxsift.cli.shared import say
from voxsift.errors import VoxsiftError

app = cyclopts.App(
    name="voxsift",
    help="Remove noise from speech, in files and live. Start with: voxsift enhance talk.wav",
    version=lambda: voxsift.__version__,
    default_parameter=cyclopts.Parameter(negative=()),
    result_action="return_value",
)
_COMMANDS: list[Callable[..., int | None]] = [enhance, assess, learn, inspect, stream, live, evaluate, demo]
for position, command in enumerate(_COMMANDS):
    app.command(command, sort_key=position)


def run() -> None:
    """The program. Collecting garbage among Numba's many objects would take a third of a short job's time."""
    gc.set_threshold(10_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names outside the console's code page
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 for a failure, 2 for a wrong command line, 130 for an interruption."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # parallel work is by file and by channel
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(str(message))
            command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
            return command(*bound.args, **bound.kwargs) or 0
    except cyclopts.CycloptsError as error:
        error.verbose = False
        say(" ".join(str(error).split()))
        return 2
    except BrokenPipeError:  # the reader has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except VoxsiftError as error:
        say(str(error))
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return 130
    return 1
