# A second Python, with the engines that the tests and benchmarks use. It also runs the tests where
# the system's Python cannot.
channels: [conda-forge, nodefaults]
dependencies:
  - cloudpickle=3.1.2
  - dask-core=2026.8.0
  - distributed=2026.8.0
  - parsl=2026.4.20
  - pip=26.2.1
  - protobuf=7.35.1
  - pytest=8.4.2 # Parsl's own tests do not load in 9
  - pytest-xdist=3.8.0
  - python=3.12.15
  - pyzmq=27.2.0
  - setuptools=84.0.0
