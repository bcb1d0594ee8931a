import subprocess
import sys
import zipfile
from pathlib import Path


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    root = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=root, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    script = "import unposed3d.cli; print(unposed3d.cli.__file__); unposed3d.cli.main(['demo'])"
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.startswith(str(tmp_path))
    assert (tmp_path / "demo-car/vehicle.ply").stat().st_size > 1e6
