"""Change a store with plain h5py, and mend its digests, so that only the reader's own checks can object."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import h5py
import numpy as np
from xxhash import xxh3_128_hexdigest

# A leaf's entry in the details.
PATH, KIND, SHAPE, LENGTH, DIGEST, DATASET, ROW, STATISTICS = range(8)


def put(file, name, data):
    del file[name]
    file[name] = np.frombuffer(data, np.uint8)
    return xxh3_128_hexdigest(data)


@contextmanager
def doctoring(path):
    """Gives the open `file`, its `index` and `details`, and the entry of the first golden's last `leaf`."""
    with h5py.File(path, "r+") as file:
        index = json.loads(file["index"][()].tobytes())
        details = [json.loads(line) for line in file["details"][()].tobytes().split(b"\n")]
        yield SimpleNamespace(file=file, index=index, details=details, leaf=details[0]["leaves"][-1])
        for entry, golden in zip(index["goldens"], details, strict=False):
            lines = "".join(
                f"{leaf[KIND]} {','.join(map(str, leaf[SHAPE]))} {leaf[DIGEST] if leaf[3:] else ''} {leaf[PATH]}\n"
                for leaf in golden["leaves"]
            )
            entry[3] = xxh3_128_hexdigest(lines.encode())
        for name, text in {"index": json.dumps(index), "details": "\n".join(map(json.dumps, details))}.items():
            file.attrs[f"{name}_digest"] = np.bytes_(put(file, name, text.encode()))
