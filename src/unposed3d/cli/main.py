"""Chooses the command and reports its errors."""

import sys
from collections.abc import Sequence

import tyro

from unposed3d.cli import exports, fleet, scenes
from unposed3d.cli.assets import demo, reconstruct, render
from unposed3d.cli.models import prepare, train
from unposed3d.cli.scoring import evaluate
from unposed3d.runtime.errors import Unposed3dError

COMMANDS = (demo, reconstruct, render, *exports.COMMANDS, *scenes.COMMANDS, *fleet.COMMANDS, prepare, train, evaluate)
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        tyro.extras.subcommand_cli_from_dict(
            {command.__name__: command for command in COMMANDS},
            prog="unposed3d",
            description="Metric 3D Gaussian cars from ordinary photos.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except Unposed3dError as error:
        sys.exit(f"unposed3d: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
