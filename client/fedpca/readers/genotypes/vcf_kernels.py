"""Compiled loops that turn the lines of a VCF into levels. Every line ends in a line feed."""

import numpy as np

from fedpca.matrices.call_kernels import FULL, HALF, NO_LEVEL
from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel

#: What `parse` gives in place of a line's ploidy.
DAMAGED, PAST_PLOIDY = -1, -2

_TAB, _DOT, _SLASH, _BAR, _COLON, _COMMA, _ZERO, _MINUS, _PLUS, _E = b"\t./|:,0-+e"
_GT, _DS, _GP = (int.from_bytes(key, "big") for key in (b"GT", b"DS", b"GP"))
# Rounding may lift a dosage this far above the ploidy, or a sum of chances above 1.
_SLACK = 1.02


@kernel
def parse(
    text: Array, starts: Array, stops: Array, heads: Array, ploidies: Array, levels: Array
) -> None:
    """For each line: where its first five fields end, its highest ploidy, and its levels."""
    for line in range(len(starts)):
        at, stop, tabs = starts[line], stops[line], 0
        key, index, gt, ds, gp = 0, 0, -1, -1, -1
        while at < stop and tabs < 9:
            byte = text[at]
            if tabs == 8 and byte in (_COLON, _TAB):
                gt = index if key == _GT else gt
                ds = index if key == _DS else ds
                gp = index if key == _GP else gp
                key, index = 0, index + 1
            elif tabs == 8:
                key = (key << 8 | byte) & 0xFFFFFF
            if byte == _TAB:
                tabs += 1
                if tabs == 5:
                    heads[line] = at
            at += 1
        row = levels[line]
        if tabs < 9:
            ploidies[line] = DAMAGED
        elif gt == 0 and stop - at == 4 * len(row) - 1 and _plain(text[at : stop + 1], row):
            ploidies[line] = 2
        else:
            ploidies[line] = _cells(text, at, stop, gt, ds, gp, row)


@kernel
def _plain(text: Array, row: Array) -> bool:
    """The usual line, whose cells are all like 0/1, 1|1 or ./. and so are four bytes apart."""
    wrong, words = np.uint8(0), text.view(np.uint32)
    for i in range(len(row)):
        first, between = np.uint8(words[i]), np.uint8(words[i] >> np.uint32(8))
        second, after = np.uint8(words[i] >> np.uint32(16)), np.uint8(words[i] >> np.uint32(24))
        a, b = np.uint8(first - _ZERO), np.uint8(second - _ZERO)
        row[i] = np.uint8(HALF * (a + b)) if np.uint8(a | b) < 2 else NO_LEVEL
        fits = ((a < 10) | (first == _DOT)) & ((b < 10) | (second == _DOT))
        fits &= ((between == _SLASH) | (between == _BAR)) & (after <= 13)
        wrong = np.uint8(wrong | np.uint8(not fits))
    return not wrong


@kernel
def _cells(text: Array, at: int, stop: int, gt: int, ds: int, gp: int, row: Array) -> int:
    """A person's DS counts first, then GP if it holds chances, then GT."""
    highest, last = 0, max(gt, ds, gp if ds < 0 else -1)
    for person in range(len(row)):
        if at > stop:
            return DAMAGED
        ploidy, alts, called, dosage, chances, expected, states = 0, 0, False, -1.0, 0.0, 0.0, 0
        for index in range(last + 1):
            if index == gt:
                # Since VCF 4.4 the first allele may have a mark of phase too.
                at += text[at] == _BAR or text[at] == _SLASH
                called = True
                while True:
                    allele, begun = 0, at
                    while np.uint8(text[at] - _ZERO) < 10:
                        allele, at = min(10 * allele + text[at] - _ZERO, 2), at + 1
                    if at == begun:
                        if text[at] != _DOT:
                            return DAMAGED
                        allele, at = 2, at + 1
                    # Any second ALT is symbolic, or its variant is dropped.
                    ploidy, alts, called = ploidy + 1, alts + allele, called and allele < 2
                    if text[at] != _BAR and text[at] != _SLASH:
                        break
                    at += 1
                if at < stop and text[at] != _TAB and text[at] != _COLON:
                    return DAMAGED
            elif index == ds:
                dosage, at = _number(text, at)
            elif index == gp and ds < 0:
                while True:
                    chance, at = _number(text, at)
                    chances, expected = chances + chance, expected + states * chance
                    states += 1
                    if text[at] != _COMMA:
                        break
                    at += 1
            while at < stop and text[at] != _TAB and text[at] != _COLON:
                at += 1
            if text[at] != _COLON:
                break
            at += 1
        while at < stop and text[at] != _TAB:
            at += 1
        at += 1
        if not called and ploidy < 2:
            ploidy = 2
        if dosage > _SLACK * ploidy:
            return PAST_PLOIDY
        if dosage >= 0:
            share = dosage / ploidy
        elif states == ploidy + 1 and 1 / _SLACK < chances < _SLACK and expected >= 0:
            share = expected / (chances * ploidy)
        elif called:
            share = alts / ploidy
        else:
            row[person] = NO_LEVEL
            continue
        row[person], highest = np.uint8(min(share, 1.0) * FULL + 0.5), max(highest, ploidy)
    return highest if at > stop else DAMAGED


@kernel
def _number(text: Array, at: int) -> tuple[float, int]:
    """The number that starts here, or −1 for a "." or a negative one, and where it ends."""
    value, divisor, dotted, digits = 0.0, 1.0, False, 0
    at += text[at] == _MINUS and text[at + 1] == _ZERO
    while np.uint8(text[at] - _ZERO) < 10 or (text[at] == _DOT and not dotted):
        if text[at] == _DOT:
            dotted = True
        else:
            value, digits = 10 * value + (text[at] - _ZERO), digits + 1
            divisor *= 10 if dotted else 1
        at += 1
    if digits and text[at] | 32 == _E:
        sign, exponent = -1 if text[at + 1] == _MINUS else 1, 0
        at += 2 if text[at + 1] == _MINUS or text[at + 1] == _PLUS else 1
        while np.uint8(text[at] - _ZERO) < 10:
            exponent, at = min(10 * exponent + text[at] - _ZERO, 99), at + 1
        value *= 10.0 ** (sign * exponent)
    return (value / divisor if digits else -1.0), at
