"""Can one master keep 20,000 short-lived workers busy on a search?

    python benchmarks/large_pool.py [--workers N] [--duration SECONDS]

First this measures what an encrypted ZeroMQ frame costs the master, on loopback. Then it simulates
the pool, and charges the master that much for each frame, plus the CPU time that the real
scheduler, search hooks and checkpoints take here. It exits with 1 below 95% utilization.
"""

import argparse
import multiprocessing
import select
import sys
import time
from pathlib import Path

from mwpy import transports
from mwpy.simulation.forecast import Scenario, forecast

TARGET = 0.95
CONNECTIONS = 200
ROUND_TRIPS = 20_000
FRAME = bytes(400)  # About a search's result.


def ask_in_turn(contact):
    """One frame in flight, so that the master never gets to handle two in one wake-up."""
    links = [transports.connect(contact, Path()) for _ in range(CONNECTIONS)]
    for number in range(CONNECTIONS + ROUND_TRIPS):
        link = links[number % CONNECTIONS]
        while not link.connected:
            link.receive()
            time.sleep(0.001)
        link.send(FRAME)
        while not link.receive():
            poller = select.poll()
            for descriptor in link.descriptors():
                poller.register(descriptor, select.POLLIN)
            poller.poll(1000 * min(link.idle_seconds(), 0.01))
    for link in links:
        link.close(0.0)


def frame_seconds():
    """The master's CPU time for one frame in or out, libzmq's thread included."""
    listener = transports.listen("zeromq", Path(), None, {})
    client = multiprocessing.get_context("spawn").Process(
        target=ask_in_turn, args=[listener.contact()], daemon=True
    )
    client.start()

    def answer(count):
        while count > 0:
            frames = listener.receive(1.0)
            if not frames and not client.is_alive():
                sys.exit("the client has failed")
            for peer, frame in frames:
                listener.send(peer, frame)
            count -= len(frames)

    answer(CONNECTIONS)
    started = time.process_time()
    answer(ROUND_TRIPS)
    seconds = time.process_time() - started
    client.join()
    listener.close(0.0)
    return seconds / (2 * ROUND_TRIPS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=20_000)
    parser.add_argument("--duration", type=float, default=600.0, help="in virtual seconds")
    options = parser.parse_args()
    transport_seconds = frame_seconds()
    print(f"transport: {1e6 * transport_seconds:.0f} us a frame", flush=True)
    scenario = Scenario(
        workers=options.workers,
        lifetime=3600.0,
        duration=options.duration,
        message_cost=transport_seconds,
        result_cost=0.0,
    )
    figures = forecast(scenario, meter=time.thread_time)
    load, for_results = figures["master_load"], figures["master_load_from_results"]
    print(
        f"{figures['workers_average']:,.0f} workers on average, {figures['workers_seen']:,} seen\n"
        f"utilization: {figures['utilization']:.1%} in the last half, "
        f"{figures['utilization_from_start']:.1%} from the root node on\n"
        f"master load: {load:.0%}, at a time slice of {figures['slice_seconds']:.0f} s\n"
        f"{figures['messages_a_second']:,.0f} messages a second, "
        f"at {1e6 * (load - for_results) / figures['messages_a_second']:.0f} us each\n"
        f"{figures['tasks_a_second']:,.0f} results a second, "
        f"at {1e6 * for_results / figures['tasks_a_second']:.0f} us more each"
    )
    return 0 if min(figures["utilization"], figures["utilization_from_start"]) > TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
