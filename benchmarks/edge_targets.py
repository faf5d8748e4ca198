"""The kernels on lesser CPUs: Numba is told to target AVX2 only, then a generic CPU, in a process for each."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile

import numpy as np
from common import seconds, table

TARGETS = {
    "this CPU": {},
    "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt"},
    "generic": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}


def measure():
    """{work: [seconds, a digest of its result]}"""
    import tallyfly as tf

    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((40_000, 128), np.float32), rng.integers(0, 10, 40_000)
    hasher, results = tf.FlyHash(8192, 32, 13).fit(X), {}
    works = {
        "FlyHash.transform": lambda: hasher.transform(X).indices,
        "winner_take_all": lambda: tf.winner_take_all(X.reshape(-1, 10_240), 32),
    }
    for family, kind in ("WiSARD", tf.WiSARDClassifier), ("FlyNN", tf.FlyNNClassifier):
        model = tf.make_plan(kind(), bounds=(np.full(128, -3), 3), classes=range(10)).estimator()
        works[f"{family} fit"] = lambda model=model: model.fit(X, y).tally_.buffer
        works[f"{family} votes"] = lambda model=model: model.responses(X)
    for name, work in works.items():
        results[name] = seconds(work, 5), hashlib.sha256(np.ascontiguousarray(work())).hexdigest()
    return results


def record_ir():
    """A list that fills with each kernel's optimised IR, taken before this CPU's code generator rewrites it."""
    from numba.core.codegen import CPUCodeLibrary

    sources, finalise = [], CPUCodeLibrary._finalize_final_module

    def recording(library):
        sources.append(str(library._final_module))
        finalise(library)

    CPUCodeLibrary._finalize_final_module = recording
    return sources


def compile_for_aarch64(sources):
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
    sources = [source for source in sources if "tallyfly" in source]
    for source in sources:
        # Numba's own reference counting comes linked in, already lowered for x86. Make that an ordinary call.
        source = re.sub(r"declare i8 @llvm.x86.atomic.sub.*", "declare i8 @release(ptr, i64, i32)", source)
        source = source.replace("llvm.x86.atomic.sub.cc.i64", "release")
        module = binding.parse_assembly(source)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        assert machine.emit_object(module)[18] == 183  # ELF's number for AArch64
    return len(sources)


def in_process(variables):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | variables | {"NUMBA_CACHE_DIR": cache}
        return json.loads(subprocess.check_output([sys.executable, __file__, "--measure"], env=environment))


if __name__ == "__main__" and "--measure" in sys.argv:
    recorded = record_ir()
    print(json.dumps(measure()))
    if os.environ.get("NUMBA_CPU_NAME") == "generic":
        print(f"{compile_for_aarch64(recorded)} kernels and helpers compile for aarch64.", file=sys.stderr)
elif __name__ == "__main__":
    native, *others = map(in_process, TARGETS.values())
    rows = [
        [
            name,
            f"{took * 1e3:.1f}",
            *(f"{took / other[name][0]:.2f}" for other in others),
            all(other[name][1] == digest for other in others),
        ]
        for name, (took, digest) in native.items()
    ]
    table(["work", "this CPU, ms", "AVX2's speed", "generic's speed", "identical"], rows)
