"""Films of moving particles, drawn without any grammar."""

import numpy as np


def film(count, frames, step=0.0, speed=0.0, turn=0.0, miss=0.0, clutter=0.0, dim=2, seed=0):
    """Shuffled dots, frames and the true `next`. Particles lie one to a unit of volume.

    They diffuse by `step` and fly at `speed`, with a heading that changes by `turn` a frame. The
    view is smaller than the space that they start in, so they come and go.
    """
    rng, side = np.random.default_rng(seed), count ** (1 / dim)
    margin = min(np.max(speed) * frames + 3 * np.max(step) * frames**0.5, side)
    total = round((side + 2 * margin) ** dim)
    step, speed = (np.resize(each, (total, 1)) for each in (step, speed))
    places, ways = rng.uniform(-margin, side + margin, (total, dim)), rng.normal(size=(total, dim))
    rows = []
    for frame in range(frames):
        seen = np.flatnonzero(
            (rng.random(total) >= miss) & (np.abs(places - side / 2) < side / 2).all(1)
        )
        strays = rng.uniform(0, side, (rng.poisson(clutter * count), dim))
        tracks = np.append(seen, np.full(len(strays), -1))
        rows.append(np.c_[np.full(len(tracks), frame), tracks, np.vstack([places[seen], strays])])
        ways = ways / np.linalg.norm(ways, axis=1, keepdims=True)
        places = places + speed * ways + step * rng.normal(size=places.shape)
        ways = ways + turn * rng.normal(size=ways.shape)
    table = rng.permutation(np.vstack(rows))
    frame = table[:, 0].astype(int)
    return {"dots": table[:, 2:], "frame": frame}, successors(table[:, 1], frame)


def successors(tracks, frames):
    """`next` from each dot's track, which is negative for clutter."""
    order, found = np.lexsort((frames, tracks)), np.full(len(tracks), -1)
    same = (np.diff(tracks[order]) == 0) & (tracks[order[1:]] >= 0)
    found[order[:-1][same]] = order[1:][same]
    return found
