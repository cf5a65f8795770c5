"""python -m tests.simulation --seeds A:B"""

import argparse
import collections
import gc
import os
import sys
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from tests.simulation.world import simulator


def main():
    parser = argparse.ArgumentParser(description="Play seeds of the simulation, and print those that fail.")
    parser.add_argument("--seeds", default="0:1000", metavar="A:B", help="from A up to B, or one seed")
    parser.add_argument("--traces", type=int, default=3, help="how many failures are printed with their steps")
    parser.add_argument("--lines", type=int, default=40, help="how many of the last steps")
    parser.add_argument("--counts", action="store_true", help="print how often each fault and feature occurred")
    options = parser.parse_args()
    first, _, end = options.seeds.partition(":")
    seeds = range(int(first), int(end or int(first) + 1))
    counts, failed, began = collections.Counter(), 0, time.process_time()
    gc.freeze()  # or each collection would go through all that has been imported
    with simulator() as draw:
        for seed in seeds:
            world = draw(seed).play()
            counts += world.counts
            if world.failure:
                failed += 1
                brief = f"seed {seed}: {world.failure}"
                print(world.report(options.lines) + "\n" if failed <= options.traces else brief, flush=True)
    for what, count in sorted(counts.items()) if options.counts else ():
        print(f"{count:10,}  {what}")
    each = (time.process_time() - began) / len(seeds) * 1000
    print(
        f"{failed} of {len(seeds):,} seeds failed; {counts['Good results']:,} Good results; {each:.1f} ms of CPU a seed"
    )
    return bool(failed)


sys.exit(main())
