"""Cuts regular lines of CSV into fields, and reads them. Each kernel declines whatever needs a closer look.

`data` holds whole lines and then `PADDING` zeros, and `words[i]` is its eight bytes from i on. Fields are numbered
row by row, and field f lies between `marks[f]` and `marks[f + 1]`.
"""

from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.vectors import bitmask, count_bits, load

PADDING = 64
NO_POINT = -1  # where the decimal mark is in doubt
NEWLINE, QUOTE, _SPACE, _MINUS, _PLUS, _E = b'\n" -+e'
_LOWER_CASE = 32
_EACH_BYTE = 0x0101_0101_0101_0101
_ZEROS = ord("0") * _EACH_BYTE
_TILE = 8  # rows, whose numbers in one column fill a cache line
_MOST_DIGITS = 18  # that an int64 holds
_LONGEST_NUMBER = 64  # bytes; the reading of text has a limit too, and the two must never disagree
_MOST_POWER = 22  # of ten, that a float64 holds exactly
_TENS = 10 ** np.arange(_MOST_DIGITS + 1)
_FLOAT_TENS = np.array([float(10**power) for power in range(_MOST_POWER + 1)])
_FIRST_BYTES = np.array([2 ** (8 * n) - 1 for n in range(9)], np.uint64).view(np.int64)
_LONGEST_KEY = 15  # bytes, which leave room for their number in two words
_OWN_BYTES = _FIRST_BYTES[np.clip(np.arange(_LONGEST_KEY + 1)[:, None] - [0, 8], 0, 8)]  # [length, word]
_HASHED = -1
_SPREAD = 0x2545_F491_4F6C_DD1D
_COMPARED = 32  # bytes at once
_DECLINED = np.inf


@intrinsic
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, rounded once."""
    return types.float64(a, b, c), lambda context, builder, signature, values: builder.fma(*values)


@helper
def _odd_so_far(bits: int) -> int:
    """Bit i is whether an odd number of the bits up to i are set."""
    for power in range(6):
        bits ^= bits << (1 << power)
    return bits


@kernel
def find_marks(data: np.ndarray, separator: int, marks: np.ndarray) -> tuple[int, int]:
    """Returns how many fields and lines there are; or no lines, unless each quote bounds a field or is doubled."""
    marks[0] = -1
    n_fields = 0
    n_lines = 0
    faults = 0
    was_inside = 0  # these three are of the byte before a block
    was_mark = 1
    was_closing = 0
    for at in range(0, len(data) - PADDING, 64):
        block = load(data, at, 64)
        quotes = bitmask(block == QUOTE)
        newlines = bitmask(block == NEWLINE)
        inside = _odd_so_far(quotes) ^ -was_inside
        found = bitmask(block == separator) & ~inside | newlines
        closing = quotes & ~inside
        faults |= newlines & inside
        after_closing = closing << 1 | was_closing
        faults |= quotes & inside & ~(found << 1 | was_mark | after_closing)
        faults |= after_closing & ~(found | quotes)
        was_inside = inside >> 63 & 1
        was_mark = found >> 63 & 1
        was_closing = closing >> 63 & 1
        n_lines += count_bits(newlines)
        while found:
            n_fields += 1
            marks[np.uint64(n_fields)] = at + trailing_zeros(found)
            found &= found - 1
    return n_fields, 0 if faults else n_lines


@helper
def _extent(data: np.ndarray, marks: np.ndarray, field: int) -> tuple[int, int]:
    """Inside any quotes."""
    start = marks[np.uint64(field)] + 1
    is_quoted = data[np.uint64(start)] == QUOTE
    return start + is_quoted, marks[np.uint64(field + 1)] - is_quoted


@helper
def _non_digits(digits: int) -> int:
    """The top bit of each byte that is above 9. Past the first, some that are not may be set too."""
    return (digits + 0x76 * _EACH_BYTE | digits) & _EACH_BYTE << 7


@helper
def _value_of(digits: int) -> int:
    """Of eight digits, one to a byte, the first in the lowest."""
    pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF
    fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF
    return (fours * 10_000 + (fours >> 32)) & 0xFFFF_FFFF


@helper
def _with_digits(words: np.ndarray, at: int, number: int) -> tuple[int, int]:
    """The number with the digits that follow, or -1 if they are too many; and where they end."""
    while True:
        digits = words[np.uint64(at)] ^ _ZEROS
        n = trailing_zeros(_non_digits(digits)) >> 3
        if not 0 <= number < _TENS[np.uint64(_MOST_DIGITS - n)]:
            return -1, at
        digits = digits << 32 - 4 * n << 32 - 4 * n  # in two steps, since no shift may reach 64
        number = number * _TENS[np.uint64(n)] + _value_of(digits)
        at += n
        if n < 8:
            return number, at


@helper
def _scaled(digits: int, power: int) -> float:
    """The float nearest to digits × 10^power."""
    if abs(power) > _MOST_POWER:
        return _DECLINED
    scale = _FLOAT_TENS[np.uint64(abs(power))]
    rounded = np.float64(digits)
    if power > 0:
        return rounded * scale if digits <= 2**53 else _DECLINED
    quotient = rounded / scale
    if digits <= 2**53:
        return quotient
    # What the two roundings lost is known to within 2^-50 of itself, which settles all but a near tie.
    lost = (_multiply_add(-quotient, scale, rounded) + (digits - np.int64(rounded))) / scale
    nearest = quotient + lost * (1 + 2.0**-40)
    return nearest if nearest == quotient + lost * (1 - 2.0**-40) else _DECLINED


@helper
def _short_amount(word: int, length: int, point: int) -> float:
    """Digits, with at most a decimal mark among them, that fill the first one to eight bytes of the word."""
    digits = (word ^ _ZEROS) << 64 - 8 * length
    others = _non_digits(digits)
    if not others:
        return np.float64(_value_of(digits))
    place = trailing_zeros(others) >> 3
    if others & others - 1 or (digits >> 8 * place & 0xFF) != point ^ ord("0") or length == 1:
        return _DECLINED
    before = digits & _FIRST_BYTES[np.uint64(place)]
    after = digits & ~_FIRST_BYTES[np.uint64(place + 1)]
    return _value_of(before << 8 | after) / _FLOAT_TENS[np.uint64(7 - place)]


@helper
def _any_amount(data: np.ndarray, words: np.ndarray, first: int, stop: int, point: int) -> float:
    digits, at = _with_digits(words, first, 0)
    if at == first or stop - first > _LONGEST_NUMBER:
        return _DECLINED
    power = 0
    if at < stop and data[np.uint64(at)] == point:
        first = at + 1
        digits, at = _with_digits(words, first, digits)
        power = first - at
    if at < stop and data[np.uint64(at)] | _LOWER_CASE == _E:
        sign = data[np.uint64(at + 1)]
        first = at + 1 + (sign in (_MINUS, _PLUS))
        exponent, at = _with_digits(words, first, 0)
        if at == first or exponent < 0:
            return _DECLINED
        power += -exponent if sign == _MINUS else exponent
    if at != stop or digits < 0:
        return _DECLINED
    return _scaled(digits, power)


@helper
def _number(data: np.ndarray, words: np.ndarray, start: int, stop: int, point: int) -> float:
    is_negative = data[np.uint64(start)] == _MINUS
    first = start + is_negative
    amount = _DECLINED
    if 0 < stop - first <= 8:
        amount = _short_amount(words[np.uint64(first)], stop - first, point)
    if amount == _DECLINED:
        amount = _any_amount(data, words, first, stop, point)
    return amount * (1 - 2 * is_negative)


def short_key(text: str) -> int:
    """Of at most seven bytes."""
    return int.from_bytes(text.encode(), "little") | len(text.encode()) << 56


@helper
def _is_among(words: np.ndarray, start: int, stop: int, short_keys: np.ndarray) -> bool:
    length = min(stop - start, 8)
    key = words[np.uint64(start)] & _FIRST_BYTES[np.uint64(length)] | length << 56
    is_among = False
    for at in range(len(short_keys)):
        is_among |= short_keys[at] == key
    return is_among and length < 8


@kernel
def read_numbers(
    data: np.ndarray,
    words: np.ndarray,
    marks: np.ndarray,
    columns: np.ndarray,
    points: np.ndarray,
    missing: np.ndarray,
    rows: tuple[int, int],
    out: np.ndarray,
    is_plain: np.ndarray,
) -> None:
    """Fills out[i, row] in a span of rows, for the `columns` that are plain so far. `missing` has short keys."""
    width = (len(marks) - 1) // out.shape[1]
    for first_row in range(rows[0], rows[1], _TILE):
        for i in range(len(columns)):
            if not is_plain[i]:
                continue
            for row in range(first_row, min(first_row + _TILE, rows[1])):
                start, stop = _extent(data, marks, row * width + columns[i])
                while start < stop and data[np.uint64(start)] == _SPACE:
                    start += 1
                value = _number(data, words, start, stop, points[i])
                if np.isinf(value):
                    value = np.nan
                    if not _is_among(words, start, stop, missing):
                        is_plain[i] = False
                out[np.uint64(i), np.uint64(row)] = value


@helper
def _mixed(mixed: int, word: int) -> int:
    return (mixed ^ mixed >> 29 ^ word) * _SPREAD


@helper
def _key(words: np.ndarray, start: int, stop: int, salt: int) -> tuple[int, int]:
    """Two words that are a short text and its length; or else a hash of a long one, and `_HASHED`."""
    length = stop - start
    if length <= _LONGEST_KEY:
        first = words[np.uint64(start)] & _OWN_BYTES[np.uint64(length), 0]
        return first, words[np.uint64(start + 8)] & _OWN_BYTES[np.uint64(length), 1] | length << 56
    mixed = salt + length
    for at in range(start, stop - 8, 8):
        mixed = _mixed(mixed, words[np.uint64(at)])
    return _mixed(mixed, words[np.uint64(stop - 8)]), _HASHED


@helper
def _are_equal(data: np.ndarray, marks: np.ndarray, field: int, other_field: int) -> bool:
    start, stop = _extent(data, marks, field)
    other, other_stop = _extent(data, marks, other_field)
    length = stop - start
    if other_stop - other != length:
        return False
    for done in range(0, length, _COMPARED):
        own_bytes = (1 << min(length - done, _COMPARED)) - 1
        if own_bytes & ~bitmask(load(data, start + done, _COMPARED) == load(data, other + done, _COMPARED)):
            return False
    return True


@kernel
def number_texts(
    data: np.ndarray,
    words: np.ndarray,
    marks: np.ndarray,
    column: int,
    salt: int,
    slots: np.ndarray,
    keys: np.ndarray,
    positions: np.ndarray,
    firsts: np.ndarray,
) -> int:
    """Gives each row its text's position among the column's distinct texts, and returns how many those are.

    `firsts` gets the field where each first appears. `slots` is a power of two of -1s, more than there are rows.
    `keys` is room for two words a row.
    """
    width = (len(marks) - 1) // len(positions)
    seed = np.int64(salt)
    for row in range(len(positions)):  # a loop of its own, in which no row waits for another
        start, stop = _extent(data, marks, row * width + column)
        low, high = _key(words, start, stop, seed)
        keys[row, 0] = low
        keys[row, 1] = high
        positions[row] = _mixed(_mixed(_mixed(seed, low), high), 0) >> 32 & len(slots) - 1
    n_distinct = 0
    for row in range(len(positions)):
        field = row * width + column
        slot = np.int64(positions[row])
        while True:
            other = np.int64(slots[np.uint64(slot)])
            if other < 0:
                slots[np.uint64(slot)] = row
                firsts[np.uint64(n_distinct)] = field
                positions[row] = n_distinct
                n_distinct += 1
                break
            is_alike = keys[np.uint64(other), 0] == keys[row, 0] and keys[np.uint64(other), 1] == keys[row, 1]
            if is_alike and (keys[row, 1] != _HASHED or _are_equal(data, marks, field, other * width + column)):
                positions[row] = positions[np.uint64(other)]
                break
            slot = slot + 1 & len(slots) - 1
    return n_distinct


@kernel
def copy_texts(data: np.ndarray, marks: np.ndarray, fields: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    """Puts the fields end to end, as Arrow holds text, with one quote for each two."""
    end = 0
    ends[0] = 0
    for i in range(len(fields)):
        start, stop = _extent(data, marks, fields[i])
        while start < stop:
            byte = data[np.uint64(start)]
            out[np.uint64(end)] = byte
            end += 1
            start += 1 + (byte == QUOTE)
        ends[i + 1] = end
