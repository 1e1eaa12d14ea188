"""Runs under qemu: `guest.py load|run MODEL...`.

Writes each model as ONNX Runtime has rewritten it to MODEL.runtime. With `run`, it then marks the
start and the end of one warm run for count.c.
"""

import os
import sys

import numpy as np
import onnxruntime as ort

for path in sys.argv[2:]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.optimized_model_filepath = path + ".runtime"
    session = ort.InferenceSession(path, options)
    if sys.argv[1] == "run":
        feed = {
            given.name: np.ones(
                given.shape, given.type.removeprefix("tensor(")[:-1].replace("float", "float32")
            )
            for given in session.get_inputs()
        }
        session.run(None, feed)
        os.getppid()
        session.run(None, feed)
        os.getppid()
