"""Other people's checkers from npm. .ci/run installs them in the virtual environment's `node` folder."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MODULES = Path(sys.prefix, "node", "node_modules")
VALIDATE = """
const [library, file] = process.argv.slice(1);
require(library).validateBytes(new Uint8Array(require("fs").readFileSync(file)))
    .then(report => console.log(JSON.stringify(report.issues.messages)));
"""


def _installed(package):
    if not (shutil.which("node") and (MODULES / package).is_dir()):
        pytest.skip(f"needs node, and `npm install --prefix {MODULES.parent} {package}`")
    return MODULES / package


def splat_transform(source, target):
    """Convert a splat file with PlayCanvas's tool."""
    tool = _installed("@playcanvas/splat-transform") / "bin/cli.mjs"
    subprocess.run(["node", tool, source, target], check=True, capture_output=True)
    return target


def gltf_faults(path):
    """The errors and warnings of Khronos's validator."""
    output = subprocess.check_output(["node", "-e", VALIDATE, _installed("gltf-validator"), path])
    return [message for message in json.loads(output) if message["severity"] <= 1]
