"""A plain, slow evaluator and enumerator of discrete models, to test the compiled ones against.

It is written from the language's definition, and shares only the parser with the compiler.
"""

from oracle.draws import assert_draws_match, draws_needed
from oracle.enumeration import Oracle
from oracle.random_models import random_model

__all__ = ["Oracle", "assert_draws_match", "draws_needed", "random_model"]
