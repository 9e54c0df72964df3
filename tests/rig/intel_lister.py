"""Ask Intel's real driver what it lists, under masks that may crash it.

Run as a script: it reads a JSON list of environments and prints a list of answers. An answer is
that of `listers.level_zero`, or "fails". Each question gets a forked child.
"""

import ctypes
import json
import os
import signal
import sys

from tests.adapters.masks.listers import level_zero

SECONDS = 100


def answer(env):
    reading, writing = os.pipe()
    if not os.fork():
        os.environ.update(env)
        os.dup2(2, 1)  # the driver prints before it aborts
        signal.alarm(SECONDS)
        os.write(writing, json.dumps(level_zero(ctypes.CDLL("libze_loader.so.1"))).encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        text = pipe.read()
    return "fails" if os.WIFSIGNALED(os.wait()[1]) else json.loads(text)


if __name__ == "__main__":
    print(json.dumps([answer(env) for env in json.load(sys.stdin)]))
