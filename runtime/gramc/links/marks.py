"""What a file says of its fitted params besides their values: `positive`, and priors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError
from gramc_compiler.syntax import tree


class Mark(NamedTuple):
    positive: bool
    mean: Array
    sd: Array  # infinite without a prior


def marks_of(declarations: Declarations, params: Mapping[str, Array]) -> dict[str, Mark]:
    constants, found = declarations.constants(params), {}
    for param in declarations.all(tree.Param):
        name, mean, sd = param.name.text, np.zeros(()), np.full((), np.inf)
        if isinstance(param.prior, tree.Call):
            mean, sd = (np.asarray(constants(each), float) for each in param.prior.arguments)
            if not (np.isfinite(mean).all() and (np.isfinite(sd) & (sd > 0)).all()):
                raise DataError(
                    f"the prior of `{name}` needs a finite mean, and a finite sd above 0"
                )
        try:
            mean, sd = (np.broadcast_to(each, params[name].shape) for each in (mean, sd))
        except ValueError:
            raise DataError(f"the prior of `{name}` does not suit its shape") from None
        found[name] = Mark(bool(param.constraint and param.constraint.text == "positive"), mean, sd)
    return found
