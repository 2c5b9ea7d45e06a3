import pytest

from streamcatoni.files.dialect import Dialect
from streamcatoni.files.reader import open_rewards
from tests.files.rows import pairs


@pytest.fixture
def read(tmp_path):
    """Save text or bytes, and give the (arm, reward) pairs read back with the skipped count."""

    def read(content, *, arm="arm", reward="value", unit=None, name="data.csv", **dialect):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        columns = {"arm": arm, "reward": reward, "unit": unit}
        with open_rewards(path, dialect=Dialect(**dialect), **columns) as rewards:
            return pairs(rewards.batches()), rewards.skipped

    return read
