# For Snakemake 7. Version 8 and later read config.v8+.yaml instead.
cluster: submit.py
cluster-status: status.py
cluster-cancel: cancel.sh
cluster-cancel-nargs: 10000
jobs: 1000
max-jobs-per-second: 200
max-status-checks-per-second: 100
default-resources:
  - mem_mb=0
  - disk_mb=0
  - mpi="pilot mpiexec"
