"""A verdict over partitioned arrays, on worker processes. Needs the extra `dask`.

For a real cluster, use `Client("tcp://scheduler:8786")` and install streamcatoni on its workers.
"""

import dask.array as da
from distributed import Client, LocalCluster

from streamcatoni import analyze


def main():
    rng = da.random.default_rng(0)
    rewards = {
        arm: mean * rng.lognormal(-0.5, 1, 5_000_000, chunks=500_000)
        for arm, mean in {"control": 10, "wallet": 11}.items()
    }
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, scheduler_kwargs={"dashboard": False}, **local)
    with cluster, Client(cluster):
        print(analyze(rewards, contamination=0.001))


if __name__ == "__main__":
    main()
