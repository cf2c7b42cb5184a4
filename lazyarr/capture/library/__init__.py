"""The native functions that capture knows. Any other is a break."""
