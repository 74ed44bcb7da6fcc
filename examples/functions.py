"""Functions and commands side by side, on the started pilot or on a private one."""

from pilotjob import Executor


def is_prime(number: int) -> bool:
    return number > 1 and all(number % factor for factor in range(2, int(number**0.5) + 1))


with Executor() as pool:
    print(sum(pool.map(is_prime, range(10_000))), "primes")
