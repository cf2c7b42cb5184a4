"""`python -m lazyarr script.py`."""

from lazyarr.programs.command import main

if __name__ == "__main__":
    main()
