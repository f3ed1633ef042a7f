"""Compiling a rule into one LLVM function of a row, which means what the rule's Python means.

Numba reads the bytecode, and LLVM makes the machine code. `flow` follows the statements, with the
`values` that it knows, and `library` has all that a rule may call beside its own functions.
"""
