"""A Dask graph, with pilot as its scheduler."""

import dask.bag

from pilotjob import Executor

with Executor() as pool:
    squares = dask.bag.range(1000, npartitions=20).map(lambda number: number * number)
    print(squares.sum().compute(scheduler=pool))
