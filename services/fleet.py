"""A gateway for simulated devices that know nothing of the experiment in experiment.toml.

    STREAMCATONI_PASSWORD=... python services/fleet.py --username fleet

Each device publishes its firmware, its latency and its battery level. Devices differ from each
other far more than their readings do, and version 1.9.0 is 10 ms faster. Three are chatty, one in
a hundred has a broken clock and reports hours, and now and then somebody presses a button. The
verdict comes once every device's window has closed.
"""

import argparse
import asyncio
import json
import os
import random
import time
from urllib.parse import urlsplit

import aiomqtt

from streamcatoni.runner.loop import run_loop

READINGS = 5
CHATTY = 3


def messages(devices, *, gap=10.0, broken=0.01, seed=0):
    """Return every topic and payload of a fleet, in the order in which they are sent."""
    rng, timed = random.Random(seed), []
    for number in range(devices):
        updated = rng.random() < 0.5
        typical = 3.6e6 if rng.random() < broken else rng.gauss(80 - gap * updated, 15)
        battery, drain = rng.uniform(40, 100), rng.uniform(1, 3)
        topic = f"sensors/{rng.choice(['wifi', 'thread'])}/device-{number}/status"
        readings = READINGS * (100 if number < CHATTY else 1)
        for n, when in enumerate(sorted(rng.random() for _ in range(readings))):
            payload = {"fw": "1.9.0" if updated else "1.8.2", "boot": seed, "n": n}
            if rng.random() < 0.02:
                payload["button"] = "pressed"
            else:
                payload["stats"] = {"rtt_ms": round(typical + rng.expovariate(1 / 4), 1)}
                payload["battery"] = round(battery - drain * when, 2)
            timed.append((when, topic, payload))
    return [(topic, payload) for _, topic, payload in sorted(timed, key=lambda each: each[0])]


async def run_fleet(arguments):
    address = urlsplit(arguments.broker)
    sent = messages(arguments.devices, seed=arguments.seed)
    async with aiomqtt.Client(
        address.hostname,
        address.port or 1883,
        username=arguments.username,
        password=arguments.username and os.environ["STREAMCATONI_PASSWORD"],
        protocol=aiomqtt.ProtocolVersion.V5,
    ) as client:
        for topic, payload in sent:
            stamped = payload | {"ts": round(1000 * time.time())}
            await client.publish(topic, json.dumps(stamped), qos=1)
            await asyncio.sleep(arguments.seconds / len(sent))
    print(f"{arguments.devices:,} devices have sent {len(sent):,} messages.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--broker", default="mqtt://127.0.0.1:1883")
    parser.add_argument("--username", help="its password is in STREAMCATONI_PASSWORD")
    parser.add_argument("--devices", type=int, default=600)
    parser.add_argument("--seconds", type=float, default=10.0)
    parser.add_argument("--seed", type=int, default=0)
    run_loop(run_fleet(parser.parse_args()))


if __name__ == "__main__":
    main()
