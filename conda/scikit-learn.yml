# The newest Python, for the tests that need it, or numpy, joblib or mpmath.
channels: [conda-forge, nodefaults]
dependencies:
  - cloudpickle=3.1.2
  - joblib=1.6.0
  - mpmath=1.4.1
  - protobuf=7.34.2
  - python=3.14.8
  - pyzmq=27.2.0
  - scikit-learn=1.9.0
