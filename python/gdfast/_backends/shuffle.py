"""An epoch's row order, computed for any position without storing a permutation.

A row number is split into high and low bits, and a keyed Feistel network mixes each half into the
other. That is a bijection of a range barely larger than the number of rows; the few results that
fall outside are mixed again. Every backend uses this order; cpp/permutation.hpp is its twin.
"""

import numpy as np

from gdfast._types import Indices, Number

ROUNDS = 6
_LOW_32 = 0xFFFFFFFF


def mix(value: Number) -> Number:
    """SplitMix64's output function, on unsigned 64-bit numbers."""
    value = value + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def round_key(seed: Number, epoch: Number, round_number: Number) -> Number:
    stream = mix(mix(np.uint64(seed)) + np.uint64(epoch))
    return np.int64(mix(stream + np.uint64(round_number)) >> np.uint64(32))


def split(rows: int) -> tuple[int, int]:
    """The number of low bits, and how many values the high part takes."""
    low_bits = max(1, rows.bit_length() // 2)
    return low_bits, ((rows - 1) >> low_bits) + 1


def scramble(value: Number, key: Number) -> Number:
    mixed = ((value + key) * 0x9E3779B1) & _LOW_32
    return ((mixed ^ (mixed >> 15)) * 0x85EBCA6B) & _LOW_32


def sweeps(rows: int) -> int:
    """Halves of a few bits mix slowly, so the network is applied again."""
    return 4 if rows < 256 else 1


def permute(position: Number, keys: Number, sweep: int, low_bits: int, high_count: int) -> Number:
    high, low = position >> low_bits, position & ((1 << low_bits) - 1)
    salt = sweep * 0x3C6EF372
    for round_number in range(0, ROUNDS, 2):
        high = high + ((scramble(low, keys[round_number] + salt) * high_count) >> 32)
        high = high - high_count * (high >= high_count)
        low = low ^ (scramble(high, keys[round_number + 1] + salt) >> (32 - low_bits))
    return (high << low_bits) | low


def shuffled_rows(rows: int, seed: int, epoch: int, start: int, stop: int) -> Indices:
    """The rows at positions `start` to `stop` of the epoch's order."""
    with np.errstate(over="ignore"):
        keys = [round_key(seed, epoch, round_number) for round_number in range(ROUNDS)]
    picks = np.arange(start, stop, dtype=np.int64)
    for sweep in range(sweeps(rows)):
        outside = np.ones(len(picks), dtype=bool)
        while outside.any():
            picks[outside] = permute(picks[outside], keys, sweep, *split(rows))
            outside = picks >= rows
    return picks
