"""What the steps share that sum rows under weights of their own, in place of scores.

Such a sum takes two rounds. The first opens `overlaps`: the products of the new weights with a
constant, with those of the last sum, and with themselves. The second gives each site that Gram
matrix back, so that it knows before it answers whether one or two of its rows would show.
"""

#: Weights are scaled so that their pooled mean square stays below the square of this.
MOST_WEIGHT = 1_000.0

OVERLAPS = {"overlaps": "u8[w,b]"}
GRAM = {"gram": "f8[w,w]"}
GUARDED = "within its budget and only while no one or two of its rows carry the weights"


def overlap_bound(pooled_rows: int) -> float:
    return MOST_WEIGHT**2 * pooled_rows
