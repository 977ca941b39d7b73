import numpy as np


def cells(table):
    """The numbers, with 0 where one is missing."""
    d = len(table.features)
    return table.matrix.times(np.eye(d), np.zeros(d))
