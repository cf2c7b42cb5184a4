"""From LLVM IR, written as text, to machine code."""
