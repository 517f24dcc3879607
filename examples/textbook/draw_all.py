"""Run the named scripts of this folder, or all, and save their pictures small, as the manual has them.

python examples/textbook/draw_all.py docs/textbook [figure_4_2 ...]
"""

import importlib
import io
import sys
import time
from pathlib import Path

from PIL import Image

if __name__ == "__main__":
    folder, *names = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names or sorted(script.stem for script in Path(__file__).parent.glob("*_?_?.py")):
        script = importlib.import_module(name)
        began, used = time.perf_counter(), time.process_time()
        script.main()[0].savefig(picture := io.BytesIO(), dpi=90)
        print(
            f"{name}: {time.perf_counter() - began:.1f} s, {time.process_time() - used:.1f} s of CPU",
            flush=True,
        )
        small = (
            Image.open(picture)
            .convert("RGB")
            .quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        )
        small.save(Path(folder) / f"{name}.png", optimize=True)
