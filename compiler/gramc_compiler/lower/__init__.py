"""Lowering: declarations in, a program of terms and automata out."""
