"""Scores the graphs of realistic.py on inputs that calibration did not see.

It fails where an input is under 20 dB with no word of it, or more than 1 in 100 are flagged.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from realistic import generate
from trial import decibels, try_model

CALIBRATION_INPUTS, FRESH_INPUTS = 32, 8
LEAST_DECIBELS, MOST_FLAGGED = 20, 0.01


def score(gpnpu, keep, seed):
    model, draw = generate(seed)
    random = np.random.default_rng([seed, 1])
    runs = [draw(random) for _ in range(CALIBRATION_INPUTS + FRESH_INPUTS)]
    calibration, fresh = runs[:CALIBRATION_INPUTS], runs[CALIBRATION_INPUTS:]
    try:
        outcomes, _ = try_model(gpnpu, model, calibration, fresh, keep=keep and keep / str(seed))
    except RuntimeError as error:
        raise RuntimeError(f"graph {seed}: {error}") from None
    return [
        (seed, decibels(each.theirs, each.ours), each.saturated, each.cycles) for each in outcomes
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpnpu", type=Path)
    parser.add_argument("--graphs", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--keep", type=Path, help="a folder for each graph's files")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.graphs)
    with ProcessPoolExecutor() as pool:
        rows = sum(pool.map(partial(score, arguments.gpnpu.resolve(), arguments.keep), seeds), [])
    for seed, ratio, saturated, _ in rows:
        if saturated or ratio < LEAST_DECIBELS:
            print(f"graph {seed}: {ratio:.1f} dB, {'flagged' if saturated else 'SILENT'}")
    quiet = [ratio for _, ratio, saturated, _ in rows if not saturated]
    flagged = len(rows) - len(quiet)
    print(
        f"{len(seeds)} graphs, {len(rows)} inputs, {flagged} flagged. The rest: least "
        f"{min(quiet):.1f} dB, first percentile {np.percentile(quiet, 1):.1f}, median {np.median(quiet):.1f}. "
        f"Geometric mean of the cycles: {np.exp(np.mean([np.log(row[3]) for row in rows])):,.0f}"
    )
    return int(min(quiet) < LEAST_DECIBELS or flagged > MOST_FLAGGED * len(rows))


if __name__ == "__main__":
    sys.exit(main())
