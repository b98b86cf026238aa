"""Weighted CART by trying every split."""

import numpy as np


def impurity(outputs, weights):
    """Weighted squared error. Of class indicators, that is the Gini impurity times the weight."""
    return np.sum(weights[:, None] * (outputs - np.average(outputs, 0, weights)) ** 2)


def fitted_values(X, outputs, weights, leaf, depth=np.inf):
    """The tree's value for each of the rows that it is fitted to. `outputs` is (rows, outputs)."""
    best, least = None, impurity(outputs, weights) - 1e-12
    for column in X.T if depth else ():
        for threshold in np.unique(column[~np.isnan(column)]):
            for left in column <= threshold, (column <= threshold) | np.isnan(column):
                if leaf <= left.sum() <= len(X) - leaf:
                    cost = sum(impurity(outputs[side], weights[side]) for side in (left, ~left))
                    if cost < least:
                        best, least = left, cost
    values = np.tile(np.average(outputs, 0, weights), (len(X), 1))
    for side in () if best is None else (best, ~best):
        values[side] = fitted_values(X[side], outputs[side], weights[side], leaf, depth - 1)
    return values


def leaf_value(nodes, values, number, row):
    """Follow one row down from a node. A leaf is a node whose left child is 0."""
    feature, threshold, left, missing_right = nodes[number]
    if not left:
        return values[number]
    goes_right = missing_right if np.isnan(row[feature]) else row[feature] > threshold
    return leaf_value(nodes, values, left + int(goes_right), row)
