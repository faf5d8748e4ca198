"""The whole hardware check: equality with the CPU, then timings against PyTorch. It runs from a checkout, offline."""

import argparse
import json
import sys
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "src"))

from tallyfly import TallyflyError
from tallyfly.devices import open_device


def failures_among(checks):
    failed = []
    for name, check in checks:
        try:
            check()
        except Exception:  # one run should show everything that is wrong
            failed.append(name)
            print(f"FAILED: {name}\n{traceback.format_exc(-4)}", flush=True)
    print(f"{len(checks) - len(failed)} of {len(checks)} checks equal the CPU", flush=True)
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", type=int, default=100_000, help="for the timings, which need 66 kB of GPU memory a row"
    )
    parser.add_argument("--only", choices=["equality", "timings"])
    parser.add_argument("--json", type=Path, help="where to write the results; by default they are printed")
    options, results = parser.parse_args(), {}
    try:
        open_device("cuda", None)
    except TallyflyError as error:
        raise SystemExit(str(error)) from None
    if options.only != "timings":
        import gpu_equality
        import gpu_features

        checks = [*gpu_equality.checks(), *gpu_features.checks()]
        results["equality"] = {"checks": len(checks), "failed": failures_among(checks)}
    if options.only != "equality":
        import gpu_speed

        results["timings"] = gpu_speed.measure(options.rows)
        gpu_speed.show(results["timings"])
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    else:
        print("\n" + json.dumps(results))
    raise SystemExit(bool(results.get("equality", {}).get("failed")))


if __name__ == "__main__":
    main()
