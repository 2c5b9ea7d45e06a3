import json
import os
import re
import signal
import socket
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from msgspec.structs import replace

from streamcatoni.cli import shop
from streamcatoni.runner.config import ExperimentConfig

EXTRAS = ("aiohttp", "dask", "duckdb", "matplotlib", "plotly", "prometheus_client", "pyarrow")
FAST = ("--speed", 1000)


def read_until(stream, pattern):
    """The first match in the lines that a process prints."""
    return next(found for line in stream if (found := re.search(pattern, line)))


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(port))) == 0


def test_a_plain_install_names_the_best_arm_where_the_plain_mean_fails(launch, scratch):
    process = launch("demo", *FAST, without=EXTRAS)
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert re.match(r"Winner: wallet \([\d,]+ samples, certified\)", out)
    assert "The plain mean would have picked 'coupons', not 'wallet'." in out
    assert "coupons is eliminated" in err
    assert "\x1b" not in out + err
    assert not list(scratch.iterdir())


def test_shoppers_follow_the_state_and_a_seed_repeats(invoke, tmp_path):
    plot = tmp_path / "demo.svg"
    first = json.loads(invoke("demo", *FAST, "--json", "--plot", plot).stdout)
    again = json.loads(invoke("demo", *FAST, "--json").stdout)
    assert first == again
    assert (first["best"], first["plain_mean_pick"]) == ("wallet", "coupons")
    assert first["accepted"] == first["samples"]
    # No shopper goes to an arm once it is out, and the ramp has favoured the control.
    out = [arm for arm in first["arms"].values() if not arm["active"]]
    assert all(arm["n"] < 0.6 * arm["eliminated_at"] for arm in out)
    assert first["arms"]["classic"]["n"] > 0.4 * first["arms"]["classic"]["eliminated_at"]
    assert first["capped"][1] < shop.FORGED_VALUE
    assert "Intervals over time" in plot.read_text()


def test_nothing_is_stated_but_the_contamination_and_the_control():
    plain = ExperimentConfig(name="checkout", arms=tuple(shop.REVENUE), contamination=0.01)
    assert replace(shop.EXPERIMENT, control=None) == plain


def test_spending_follows_the_day_while_the_new_checkouts_ramp_up():
    day, rng = shop.SHOPPERS_A_DAY, np.random.default_rng(0)
    spent = shop.orders(range(20 * day), ["wallet"] * 20 * day, rng).reshape(20, 2, -1)
    morning, night = spent.mean(axis=(0, 2))
    assert morning > 17 and night < 13
    assert [shop.ramp(n) for n in (0, shop.RAMP_SHOPPERS, 10**6)] == [0.1, 1, 1]


def test_the_shop_closes_within_fifteen_seconds():
    assert len(list(shop.crowds())) * shop.TICK_SECONDS < 15


def test_the_page_stays_up_after_the_verdict(launch, scratch):
    process = launch("demo", *FAST, "--web", "--json")
    url = read_until(process.stderr, r"stays up at (\S+)")[1]
    with build_opener(ProxyHandler({})).open(f"{url}verdict?experiment=checkout") as response:
        served = json.load(response)
    os.killpg(process.pid, signal.SIGINT)
    out, err = process.communicate()
    assert (process.returncode, err) == (0, "")
    assert served["best"] == "wallet"
    assert served["arms"] == json.loads(out)["arms"]
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_demo_cleans_up(launch, scratch, number):
    process = launch("demo", "--speed", 0.01)
    port = read_until(process.stderr, r"mqtt://127.0.0.1:(\d+)")[1]
    assert listens(port) and list(scratch.iterdir())
    # Ctrl-C reaches the broker's process too; `kill` does not.
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    out, err = process.communicate()
    assert (process.returncode, out) == (1, "")
    assert err.endswith("Aborted!\n") and "Traceback" not in err
    assert not listens(port) and not list(scratch.iterdir())


def test_the_page_without_its_extra_gives_the_install_line(launch):
    process = launch("demo", "--web", without=EXTRAS)
    _, err = process.communicate()
    assert process.returncode == 2
    assert "streamcatoni[web]" in err


@pytest.mark.parametrize("speed", ["0", "-1", "nan"])
def test_a_bad_speed_is_refused(invoke, speed):
    assert "--speed" in invoke("demo", "--speed", speed, code=2).stderr
