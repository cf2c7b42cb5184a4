"""A class for each kind of value. Start with `protocol.py`; `kinds.py` lists them."""
