import json
import os
import re
import signal
import socket
from itertools import accumulate, takewhile
from urllib.request import ProxyHandler, build_opener

import pytest

from streamcatoni.cli import shop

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
    worst = first["arms"]["coupons"]
    assert worst["n"] == pytest.approx(worst["eliminated_at"] / 3, rel=0.15)
    assert worst["eliminated_at"] < 0.7 * first["samples"]
    for arm, mean in first["true_means"].items():
        assert first["arms"][arm]["lower"] < mean < first["arms"][arm]["upper"]
    assert "Intervals over time" in plot.read_text()


def test_the_assumptions_are_true_of_the_arms():
    assert [(law.mean, law.log_sd) for law in shop.REVENUE.values()] == [(10, 1), (12, 1), (15, 1)]
    assert shop.REVENUE[shop.FORGED_ARM].mean == 10
    assert all(law.std <= shop.EXPERIMENT.std for law in shop.REVENUE.values())
    assert shop.EXPERIMENT.contamination >= shop.FRAUD_RATE


def test_even_the_sample_limit_is_scheduled_within_twenty_seconds():
    totals = takewhile(lambda n: n < shop.EXPERIMENT.max_samples, accumulate(shop.crowds()))
    assert len(list(totals)) * shop.TICK_SECONDS < 20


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
