"""The `voxel` of a model's features: its images' files go in, and the values of params come out."""

from collections.abc import Iterator, Mapping

import click
import numpy as np

from gramc.backend.arrays import Array
from gramc.io.lengths import sides
from gramc.io.loaded import Loaded
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.feature_maps import FEATURES
from gramc_compiler.syntax import tree


def _voxel_params(declarations: Declarations) -> Iterator[tuple[str, str]]:
    """Each with the image whose voxel it is."""
    for call in (let.body for let in declarations.all(tree.Let)):
        if isinstance(call, tree.Call) and call.name.text in FEATURES:
            for value in (each.value for each in call.settings if each.name.text == "voxel"):
                match value, call.arguments:
                    case tree.Name(text=name), [tree.Name(text=image), *_]:
                        yield from [(name, image)] * (declarations.kinds.get(name) == "param")


def voxels_of(
    declarations: Declarations, sources: Mapping[str, Loaded], given: frozenset[str]
) -> dict[str, Array]:
    """As multiples of the shortest side, so that no result depends on the file's unit."""
    found = {}
    for name, image in _voxel_params(declarations):
        if name in given or image not in sources:
            continue
        axes = declarations.axes_of(image)
        lengths = np.array([*sides(sources[image].calibration, axes).values()])
        if len(lengths) == len(axes):
            found[name] = lengths / lengths.min()
        elif len(axes) > 2:
            click.echo(f"note: `{image}` has no calibrated voxel, so check `{name}`", err=True)
    return found
