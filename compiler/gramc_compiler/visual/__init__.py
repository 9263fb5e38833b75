"""Visual grammars: from rules that draw dots to the energies and equations that group them."""

from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.visual.form import Visual


def compile_visual(declarations: Declarations, constants: Constants) -> Visual:
    # Imported here, since loading a cached `Visual` imports this package and must not need sympy.
    from gramc_compiler.visual.emit import plain_form
    from gramc_compiler.visual.rules import lower_rules

    return plain_form(lower_rules(declarations, constants))
