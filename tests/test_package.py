"""What `import streamcatoni` offers, and what it leaves unloaded."""

import subprocess
import sys

import pytest

import streamcatoni
from streamcatoni.extras import MissingExtra, needs

HEAVY = {
    *("aiomqtt", "paho", "iotcore", "aiohttp", "prometheus_client", "matplotlib", "plotly", "rich"),
    *("duckdb", "pyarrow", "pandas", "polars", "dask", "scipy.stats", "river.bandit"),
}


def test_every_public_name_resolves_and_is_documented():
    assert {"Experiment", "Plan", "Suggestion", "ArmSummary", "Finding"} <= {*streamcatoni.__all__}
    for name in streamcatoni.__all__:
        assert getattr(streamcatoni, name).__doc__
        assert name in dir(streamcatoni)
    with pytest.raises(AttributeError, match="Catoni"):
        _ = streamcatoni.Catoni


def test_the_core_loads_no_mqtt_web_plotting_or_table_library():
    code = (
        "from streamcatoni import CatoniMean, Experiment, catoni_mean, identify_best_arm, run\n"
        "str(identify_best_arm({0: range, 1: range}, std=9, contamination=0.1, max_samples=99))\n"
        "import sys; print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "streamcatoni.estimators.mean" in loaded
    assert not loaded & HEAVY


def test_a_missing_extra_gives_the_install_line():
    with pytest.raises(MissingExtra, match=r'pip install "streamcatoni\[plot\]"'), needs("plot"):
        import streamcatoni_has_no_such_dependency  # noqa: F401
