"""Searches of a directed graph on the nodes 0, 1, 2, ..., none of which recurses.

Its arcs go in. Breadth-first paths, or strongly connected components, come out.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Successors = Sequence[Sequence[int]]


def successors(nodes: int, source: NDArray[np.integer], target: NDArray[np.integer]) -> Successors:
    lists: list[list[int]] = [[] for _ in range(nodes)]
    for node, after in zip(source.tolist(), target.tolist(), strict=True):
        lists[node].append(after)
    return lists


def search(graph: Successors, starts: Iterable[int]) -> dict[int, int]:
    """Each node that can be reached, nearest first, with the node before it (-1 for a start)."""
    before = dict.fromkeys(starts, -1)
    queue = list(before)
    for node in queue:
        for after in graph[node]:
            if after not in before:
                before[after] = node
                queue.append(after)
    return before


def path_to(node: int, before: dict[int, int]) -> list[int]:
    """The nodes from a start of `search` to `node`."""
    path = [node]
    while before[path[-1]] >= 0:
        path.append(before[path[-1]])
    return path[::-1]


def components(graph: Successors) -> list[int]:
    """Each node's strongly connected component, by Tarjan's method. No arc leads to a later one."""
    component = [-1] * len(graph)
    low = [0] * len(graph)  # 0 until visited, then the least height on `unplaced` that it reaches
    unplaced: list[int] = []
    found = 0
    for root in range(len(graph)):
        if low[root]:
            continue
        unplaced.append(root)
        low[root] = 1
        path = [(root, 1, iter(graph[root]))]
        while path:
            node, height, remaining = path[-1]
            for after in remaining:
                if not low[after]:
                    unplaced.append(after)
                    low[after] = len(unplaced)
                    path.append((after, len(unplaced), iter(graph[after])))
                    break
                if component[after] < 0 and low[after] < low[node]:
                    low[node] = low[after]
            else:
                path.pop()
                if low[node] == height:
                    while len(unplaced) >= height:
                        component[unplaced.pop()] = found
                    found += 1
                else:
                    parent = path[-1][0]
                    low[parent] = min(low[parent], low[node])
    return component
