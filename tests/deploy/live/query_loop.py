"""Runs in a pod: repeats one search until stdin closes, then prints a tally."""

import json
import select
import sys
import time

import hashmesh

tally = {"right": 0, "wrong": 0, "failed": 0, "slowest": 0.0, "errors": {}}
with hashmesh.Client(sys.argv[1], tls="/tls") as client:
    query = [client.get(["7"])[0].vector]
    expected = client.search(query).ids
    print("started", flush=True)
    while not select.select([sys.stdin], [], [], 0.05)[0]:
        began = time.monotonic()
        try:
            tally["right" if client.search(query).ids == expected else "wrong"] += 1
        except hashmesh.Error as error:
            tally["failed"] += 1
            tally["errors"].setdefault(type(error).__name__, str(error))
        tally["slowest"] = round(max(tally["slowest"], time.monotonic() - began), 1)
print(json.dumps(tally))
