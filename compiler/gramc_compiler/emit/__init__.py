"""The only place where sympy becomes code. No text of the user's ever reaches that code."""
