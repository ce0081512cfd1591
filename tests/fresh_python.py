"""Runs code in a new interpreter, for tests of what happens to a whole process."""

import os
import subprocess
import sys
from textwrap import dedent


def run_python(*arguments, cwd=None, **environment):
    """What it prints. It must exit normally, and warnings are errors."""
    done = subprocess.run(
        [sys.executable, "-W", "error", "-W", "ignore:::pyparsing", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        cwd=cwd,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_code(code, **options):
    return run_python("-c", dedent(code), **options)
