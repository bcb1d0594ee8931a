"""Chooses the command and reports its errors."""

import atexit
import gc
import inspect
import io
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import tyro

from unposed3d.cli.assets import demo, reconstruct, render
from unposed3d.cli.exports import edit, export
from unposed3d.cli.fleet import batch, studio
from unposed3d.cli.models import prepare, train
from unposed3d.cli.printing import tell, warn
from unposed3d.cli.scenes import augment, insert
from unposed3d.cli.scoring import evaluate
from unposed3d.runtime.errors import (
    NOT_UTF8,
    IncompleteError,
    Unposed3dError,
    Unposed3dWarning,
    brief_reason,
    device_full,
    is_device_full,
    printable,
)

COMMANDS: tuple[Callable[..., None], ...] = (
    demo,
    reconstruct,
    render,
    export,
    edit,
    insert,
    augment,
    batch,
    studio,
    prepare,
    train,
    evaluate,
)
SIGNALLED = 128  # plus the signal's number, as shells report it
YOUNG_OBJECTS = 100_000
DEVICE_HELP = "Where the networks and the renderer run. By default $UNPOSED3D_DEVICE, or else the best there is."
Device = Annotated[str | None, tyro.conf.arg(metavar="auto|cpu|cuda[:N]|mps", help=DEVICE_HELP)]


def _with_device(command: Callable[..., None]) -> Callable[..., None]:
    """The command with one more option, --device."""

    def run(*arguments: Any, device: str | None = None, **options: Any) -> None:
        if device is not None:
            from unposed3d.runtime.devices import use_device

            use_device(device)
        command(*arguments, **options)

    signature = inspect.signature(command)
    option = inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Device)
    vars(run)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), option])
    run.__annotations__ = command.__annotations__ | {"device": Device}
    run.__name__, run.__doc__ = command.__name__, command.__doc__  # tyro would see through functools.wraps
    return run


def _own_the_process() -> None:
    # Collecting among the objects that imports make, as they load and again at exit, costs about a second.
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    for stop in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(stop) == signal.SIG_DFL:  # and not ignored, as under nohup
            signal.signal(stop, lambda number, _: sys.exit(SIGNALLED + number))  # which removes what is half written


@contextmanager
def _warning_in_lines() -> Iterator[None]:
    show_other = warnings.showwarning

    def show(message: Warning | str, *details: Any) -> None:
        warn([str(message)]) if isinstance(message, Unposed3dWarning) else show_other(message, *details)

    with warnings.catch_warnings(action="always", category=Unposed3dWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _cause(error: Exception) -> str | None:
    """The line for a failure that is not the program's own fault."""
    if isinstance(error, Unposed3dError):
        return str(error)
    if is_device_full(error):
        return str(device_full())
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
        return "this machine ran out of memory"
    if isinstance(error, UnicodeEncodeError) or "is not valid UTF-8" in str(error):  # as safetensors puts it
        return NOT_UTF8
    if isinstance(error, OSError) and error.errno:
        return f"{error.filename}: {brief_reason(error)}" if error.filename else brief_reason(error)
    return None


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        _own_the_process()
    try:
        with _warning_in_lines():
            tyro.extras.subcommand_cli_from_dict(
                {command.__name__: _with_device(command) for command in COMMANDS},
                prog="unposed3d",
                description="Metric 3D Gaussian cars from ordinary photos.",
                args=arguments,
                config=(tyro.conf.FlagCreatePairsOff,),
            )
    except KeyboardInterrupt:
        sys.exit(SIGNALLED + signal.SIGINT)
    except Exception as error:
        if (cause := _cause(error)) is None:
            raise
        for name, reason in sorted(error.failed.items()) if isinstance(error, IncompleteError) else ():
            tell(f"failed: {name}: {reason}")
        sys.exit(f"unposed3d: {printable(cause)}")
