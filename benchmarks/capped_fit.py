"""``capped_fit.py FOLDER MEGABYTES OPTIMIZER``: fits a folder of chunks under a hard memory cap.

The cap is on top of what the libraries have taken once loaded. Prints the loss, and the megabytes
by which peak resident memory grew.
"""

import json
import re
import resource
import sys
from itertools import islice
from pathlib import Path

import numpy as np

import gdfast


def bytes_of(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main(folder, megabytes, optimizer):
    def chunks():
        for block in map(np.load, sorted(Path(folder).iterdir())):
            yield block[:, :-1], block[:, -1]

    options = {"optimizer": optimizer, "batch_size": None if optimizer == "lbfgs" else 256}
    gdfast.fit(lambda: islice(chunks(), 1), **options)  # loads SciPy, and BLAS's buffers
    resident, limit = bytes_of("VmRSS"), bytes_of("VmData") + int(megabytes) * 10**6
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    model = gdfast.fit(chunks, **options)
    print(json.dumps([model.final_loss, (bytes_of("VmHWM") - resident) / 1e6]))


if __name__ == "__main__":
    main(*sys.argv[1:])
