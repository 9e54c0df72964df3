"""Runs before a frozen program's own code, and turns the copies that ur_py starts into probes."""

import sys

vars(sys)["_ur_py_child_argument"] = "--ur_py-child"
if sys.argv[1:] == ["--ur_py-child"]:
    from ur_py.process.spawn import serve_frozen

    serve_frozen()
