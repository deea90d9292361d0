"""Runs the cases as one worker of a cluster, and saves their outcomes in the folder it is given."""

import sys

import numpy as np
import tensorflow as tf

if __name__ == "__main__":
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    from tests.contracts import cases, real
    from tests.support.tensors import dtype_policy

    folder, *real_data = sys.argv[1:]
    chosen = {"real": real.case(*real_data)} if real_data else cases.ALL
    with dtype_policy("float32" if real_data else "float64"):
        for name, case in chosen.items():
            index = strategy.cluster_resolver.task_id
            np.savez(f"{folder}/{name}-{index}.npz", **cases.outcome(case, strategy))
