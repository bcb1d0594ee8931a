"""Trains the harmonizer's bundled teacher. Copy the file that it names into src/unposed3d/scene/harmonizing.

python recipes/teacher.py ../shared/data runs/teacher
"""

import sys
from pathlib import Path

from unposed3d.training.teacher.run import train_teacher

TERMS = "For research and evaluation only: trained on Stanford Cars and on Carvana's photos."

if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    print(train_teacher(data / "unposed/web", data / "turntable/train", data / "skies", out, TERMS))
