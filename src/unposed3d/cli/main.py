"""Chooses the command and reports its errors."""

import atexit
import gc
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import tyro

from unposed3d.cli.assets import demo, reconstruct, render
from unposed3d.cli.exports import edit, export
from unposed3d.cli.fleet import batch, studio
from unposed3d.cli.models import prepare, train
from unposed3d.cli.scenes import augment, insert
from unposed3d.cli.scoring import evaluate
from unposed3d.runtime.errors import Unposed3dError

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
INTERRUPTED = 130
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


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        # Collecting among the objects that imports make, as they load and again at exit, costs about a second.
        gc.set_threshold(YOUNG_OBJECTS)
        atexit.register(gc.freeze)
    try:
        tyro.extras.subcommand_cli_from_dict(
            {command.__name__: _with_device(command) for command in COMMANDS},
            prog="unposed3d",
            description="Metric 3D Gaussian cars from ordinary photos.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except Unposed3dError as error:
        sys.exit(f"unposed3d: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
