"""The intermediate form: typed expression trees, the program that they make up, and its passes.

It needs no sympy, so the runtime can load, rewrite and print it.
"""
