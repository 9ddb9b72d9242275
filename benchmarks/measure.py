"""What every benchmark needs: the data folder, a clock, peak memory, a table and a menu."""

import argparse
import resource
import time
from pathlib import Path

DATA = Path(__file__).parents[2] / "shared" / "data"


def cpu_seconds(work, repeats=3):
    """The least CPU time, over all threads, of several calls."""
    spent = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        spent.append(time.process_time() - start)
    return min(spent)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def show(title, header, rows):
    """Print a Markdown table."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def run_parts(description, *parts, tiny=False):
    """Run those named on the command line, or else all. With `tiny`, each is given that option."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(named))
    if tiny:
        parser.add_argument("--tiny", action="store_true", help="only see that each part runs")
    options = vars(parser.parse_args())
    for name in options.pop("parts") or named:
        named[name](*options.values())
