"""Works out the operators whose results rest on every tile, so that windows read them as data.

In come the image and the names that are not yet known. Out comes the image with those results.
"""

from collections.abc import Collection

from gramc.graph.objects import numberings, object_lets
from gramc.operators.survey import SURVEYED
from gramc.tiles.grid import TileGrid
from gramc.tiles.image import LargeImage, survey_name
from gramc.tiles.objects import numbered_objects
from gramc.tiles.sums import whole_sum
from gramc.tiles.surveys import whole_survey
from gramc.tiles.workspace import Workspace


def with_whole_results(
    image: LargeImage, grid: TileGrid, unknown: Collection[str], space: Workspace, notes: list[str]
) -> LargeImage:
    for name, operation in image.whole.program.operations.items():
        if not operation.sources.isdisjoint(unknown):
            continue
        if name in object_lets(image.whole.program):
            found, own = numbered_objects(image, grid, numberings(image.whole)[name], space, name)
            image = image.with_result(operation, found)
            notes += own
        elif operation.operator in SURVEYED and survey_name(operation) not in image.given:
            image = image.with_survey(operation, whole_survey(image, grid, operation, space))
        elif operation.reduces and not (operation.axes and {*operation.axes} >= {*grid.sides}):
            image = image.with_result(operation, whole_sum(image, grid, operation, space))
    return image
