"""What exists before the call: how it is read, guarded and written."""
