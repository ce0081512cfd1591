"""`gdfast.show_config`."""

import platform

from gdfast import _backends
from gdfast._backends.threads import choose_threads


def show_config() -> None:
    """Print the backends that load, the vector instructions and the threads in use."""
    from importlib.metadata import version

    print(f"gdfast {version('gdfast')} on Python {platform.python_version()}, {platform.machine()}")
    print(f"threads: {choose_threads(None)}")
    print("backends, in the order that 'auto' tries them:")
    for name in _backends.NAMES:
        try:
            print(f"  {_backends.load(name).describe()}")
        except ImportError as error:
            print(f"  {error}")
