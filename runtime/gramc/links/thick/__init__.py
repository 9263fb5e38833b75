"""Thick curves: dots that scatter about unseen axes, which the grammar draws step by step."""
