"""Checks generated programs against the reference, and shrinks each failure to a lit test."""

import argparse
import multiprocessing
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import mxq
from mxq_testing.fuzz.runner import check_seed, check_seed_with_tools


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--output", type=Path, default=Path("build/fuzz"), help="for failures")
    parser.add_argument("--tools", type=Path, help="use the mxq-run in this directory")
    options = parser.parse_args()
    check = partial(check_seed_with_tools, options.tools) if options.tools else check_seed
    options.output.mkdir(parents=True, exist_ok=True)
    seeds, failure_count = range(options.first, options.first + options.count), 0
    with (
        tempfile.TemporaryDirectory() as cache,
        multiprocessing.Pool(mxq.get_num_threads(), os.putenv, ["MXQ_CACHE_DIR", cache]) as pool,
    ):
        for done_count, file in enumerate(
            pool.imap_unordered(partial(check, options.output), seeds), 1
        ):
            failure_count += file is not None
            if file or done_count % 100 == 0 or done_count == options.count:
                print(f"{done_count} programs, {failure_count} failed", file or "", flush=True)
    return bool(failure_count)


if __name__ == "__main__":
    sys.exit(main())
