"""Serial kernels on Python threads that live for one call; the design of cpp/team.hpp.

Numba's own ``parallel=True`` aborts under concurrent calls and after a fork.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gdfast._backends.numba.intrinsics import (
    atomic_add,
    atomic_read,
    atomic_step,
    call,
    integers,
    yield_core,
)
from gdfast._backends.numba.job import compiled, inlined, job_at

#: Byte offsets in `job.team`. The count of finished parts has a cache line to itself.
_NEXT_TICKET, _TICKET_LIMIT, _FIRST_TICKET, _ABANDONED, _CLOSING, _FINISHED = 0, 8, 16, 24, 32, 128
_SPINS_BEFORE_YIELD = 20_000


def new_counters() -> Any:
    return np.zeros(32, dtype=np.int64)


@inlined
def _take_part(address: int, worker: int) -> bool:
    job = job_at(address)
    ticket = atomic_read(job.team + _NEXT_TICKET)
    if ticket >= atomic_read(job.team + _TICKET_LIMIT):
        return False
    if atomic_step(job.team + _NEXT_TICKET, ticket):
        if not atomic_read(job.team + _ABANDONED):
            call(
                job.task,
                address,
                ticket - integers(job.team + _FIRST_TICKET)[0],
                worker,
                0,
                0,
                0,
                0,
            )
        atomic_add(job.team + _FINISHED, 1)
    return True


@inlined
def _wait(spins: int) -> int:
    if spins >= _SPINS_BEFORE_YIELD:
        yield_core()
    return spins + 1


@inlined
def run_parts(address: int, parts: int) -> None:
    """Call `job.task` for each part, with whichever helpers are free."""
    team = job_at(address).team
    first = integers(team + _FIRST_TICKET)[0] = atomic_read(team + _TICKET_LIMIT)
    atomic_add(team + _TICKET_LIMIT, parts)
    while _take_part(address, 0):
        pass
    spins = 0
    while atomic_read(team + _FINISHED) != first + parts:
        spins = _wait(spins)


@cache
def _helper() -> Any:
    def help_out(address: int, worker: int, _a: int, _b: int, _c: int, _d: int, _e: int) -> None:
        spins = 0
        while not atomic_read(job_at(address).team + _CLOSING):
            spins = 0 if _take_part(address, worker) else _wait(spins)

    return compiled(help_out)


def run(lead: Any, address: int, counters: Any, threads: int, is_long: bool) -> None:
    """Run the `lead` stage as worker 0. ctypes releases the GIL for it.

    A long one gets a thread of its own, so that this one is free to hear Ctrl-C.
    """
    if threads == 1 and not is_long:
        lead.ctypes(address, 0, 0, 0, 0, 0, 0)
        return
    started: list[threading.Thread] = []

    def start(function: Callable[..., None], worker: int) -> None:
        thread = threading.Thread(target=function, args=(address, worker, 0, 0, 0, 0, 0))
        thread.start()
        started.append(thread)

    def lead_and_report(*arguments: int) -> None:
        lead.ctypes(*arguments)
        is_done.set()

    is_done = threading.Event()
    try:
        for worker in range(1, threads):
            start(_helper().ctypes, worker)
        if is_long:
            start(lead_and_report, 0)
            is_done.wait()
        else:
            lead.ctypes(address, 0, 0, 0, 0, 0, 0)
    finally:
        counters[[_ABANDONED // 8, _CLOSING // 8]] = 1
        for thread in started:
            thread.join()
