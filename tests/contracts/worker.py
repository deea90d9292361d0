"""Runs the cases as one worker of a cluster, and saves their outcomes in the folder it is given."""

import sys

import numpy as np
import tensorflow as tf

if __name__ == "__main__":
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    from tests.contracts import cases, real
    from tests.support.tensors import dtype_policy

    folder, kind, *real_data = sys.argv[1:]
    if kind == "real":
        jobs = [("real", real.case(*real_data), "float32")]
    elif kind == "slow":
        names = [name for name in cases.ALL if name not in cases.ON_WORKERS_IN_CI]
        jobs = [(name, cases.ALL[name], "float64") for name in names]
    else:
        jobs = [(name, cases.ALL[name], "float64") for name in cases.ON_WORKERS_IN_CI]
        accumulating = cases.ALL["accumulation and steps per call"]
        jobs += [(dtype, accumulating, f"mixed_{dtype}") for dtype in cases.HALF_TOLERANCES]
    for name, case, policy in jobs:
        with dtype_policy(policy):
            outcome = cases.outcome(case, strategy)
        np.savez(f"{folder}/{name}-{strategy.cluster_resolver.task_id}.npz", **outcome)
