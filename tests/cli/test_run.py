import resource
from itertools import product

import pytest
from click.testing import CliRunner

from benchmarks import faults
from streamcatoni.cli.main import main
from streamcatoni.runner.client.client import Client
from streamcatoni.runner.storage.saved import read_state
from tests.brokers import KINDS
from tests.runner.harness import Service, configure, totals, until

SENDERS = ("client", "plain")


@pytest.mark.parametrize(("kind", "sender"), [*product(KINDS, SENDERS), (KINDS[0], "threads")])
async def test_no_reward_is_lost_or_doubled_through_faults(kind, sender, tmp_path):
    arms, values = faults.make_rewards(50_000)
    schedule = faults.survivable(dict.fromkeys(faults.FAULTS, 1), kind, sender)
    snapshot, _ = await faults.run(kind, sender, tmp_path, arms, values, schedule)
    assert snapshot.counts.missing == 0
    assert totals(snapshot) == faults.expected_totals(arms, values)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
async def test_a_full_disk_stops_acknowledgements_and_says_why(mosquitto, tmp_path):
    with Service(configure(tmp_path, url=mosquitto.url)) as service:
        await service.start()
        async with Client(mosquitto.url, "test") as client:
            _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (2000, most))
            await client.reward_many([1.0] * 1000, arms="a")
            await until(lambda: client.state["problem"])
            assert "state.db" in client.state["problem"] and client.buffered == 1000
            assert "not acknowledging" in service.log.read_text()
            resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (most, most))
            await client.flush()
            await until(lambda: client.state["problem"] is None)
        assert (await service.stop())["test"]["accepted"] == 1000
    assert not read_state(service.config.state).live


def test_a_bad_configuration_exits_with_2(tmp_path):
    (tmp_path / "x.toml").write_text('sate = "x"')
    result = CliRunner().invoke(main, ["run", str(tmp_path / "x.toml")])
    assert result.exit_code == 2 and "`sate`" in result.stderr
