"""An array, and then a subjob that depends on it. Needs a started pilot with two workers."""

from pilotjob import Client

with Client() as client:
    parts = client.submit(["sh", "-c", "echo {} >part{}"], array=range(1, 4))
    merge = client.submit(["cat", "part1", "part2", "part3"], ranks=2, after=parts, time="1m")
    print(sum(map(int, merge.result().stdout.split())))
