site_name: lazyarr
theme: readthedocs
strict: true
markdown_extensions: [tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            members: true
            filters: ["!^_"]
            inherited_members: true
            show_root_heading: true
            show_source: false
            show_bases: false
nav:
  - index.md
  - from-numpy.md
  - from-jax.md
  - jit.md
  - programs.md
  - floating-point.md
  - mutation.md
  - transforms.md
  - loops.md
  - models.md
  - simulations.md
  - solvers.md
  - library.md
  - special.md
  - random.md
  - vectorize.md
  - export.md
  - dask.md
  - performance.md
  - debugging.md
  - architecture.md
  - reference.md
