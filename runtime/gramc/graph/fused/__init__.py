"""A formula's arithmetic as one pass over its arrays, where numpy would make one an operation.

Only what gives the same bits as numpy is fused. The other functions are left to numpy.
"""
