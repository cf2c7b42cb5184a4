"""The CPU back end: LLVM IR for each loop nest, and the threads that run it."""
