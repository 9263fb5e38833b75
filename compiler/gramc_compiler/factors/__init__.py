"""The one intermediate form: every statement becomes factors, or an automaton along an axis."""
