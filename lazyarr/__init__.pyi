from typing import Any

from lazyarr.exports import *  # noqa: F403

__version__: str

def __getattr__(name: str) -> Any: ...
def load_ipython_extension(shell: Any) -> None: ...
