from dataclasses import fields
from pathlib import Path

import pytest

from streamcatoni.experiment.metric import Metric
from streamcatoni.experiment.settings import Options, Settings
from streamcatoni.runner.config import ExperimentConfig, MetricConfig, load_config

GOOD = """state = "data/state.db"
[broker]
url = "mqtt://127.0.0.1:1883"
[[experiment]]
name = "checkout"
arms = ["control", "wallet"]
std = 20
contamination = 0.01
"""
SOURCE = '[[experiment.source]]\ntopic = "fleet/+"\narm = "topic[1]"\nreward = "$"\nid = "$.n"\n'
SOURCE += "independent = true\n"


def load(folder, text):
    (folder / "x.toml").write_bytes(text.encode())
    return load_config(folder / "x.toml")


def test_paths_are_relative_to_the_file_and_listeners_are_on_loopback(tmp_path):
    config = load(tmp_path, GOOD + "[web]\nport = 9000")
    assert config.state == tmp_path / "data" / "state.db"
    assert (config.web.host, config.web.port) == ("127.0.0.1", 9000)


def test_a_file_saved_on_windows_is_the_same(tmp_path):
    assert load(tmp_path, "\ufeff" + GOOD.replace("\n", "\r\n")) == load(tmp_path, GOOD)


def test_numbered_arms_become_text(tmp_path):
    text = GOOD.replace('"control", "wallet"', "1, 2").replace("20", "{1 = 3, 2 = 4.5}")
    [test] = load(tmp_path, text + "control = 1\nmax_samples = 1e6").experiments
    assert (test.arms, test.control, test.std) == (("1", "2"), "1", {"1": 3, "2": 4.5})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("contamination", "contamnation", "experiment.*contamnation"),
        ("url", "uri", "uri.*broker"),
        ("state =", "stat =", "`stat`"),
        ("reward =", "rewrad =", "rewrad"),
        ("contamination = 0.01", "", "largest share.*contamination=0.01"),
        ("std = 20", "std = nan", "std"),
        ("std = 20", "std = ", "line 7"),
        ("std = 20", "std = 1\nwindow = -1", "window"),
        ("std = 20", 'std = 1\naggregate = "mean"', "needs a window"),
        *[("checkout", name, "without '/'") for name in ("a/b", "a+", "#", "", "a\\n", "x" * 201)],
        ("std = 20", 'status = "off"', "'running', 'paused', 'stopped'"),
        ("std = 20", 'serve = "walet"', "serve must be one of 'control', 'wallet'"),
        ("std = 20", "traffic = 5", "traffic must be at least 0 and at most 1"),
        ("std = 20", "weights = {control = 1}", "a share for each"),
        ("std = 20", "metrics.refund = {tolerance = 0.1}", "guardrails 'refund' need one"),
        ("std = 20", "metrics.refund = {agregate = 1}", "agregate"),
        ("std = 20", 'metrics.refund = {aggregate = "any"}', "needs a window"),
        ("mqtt://", "http://", "url must be"),
        (":1883", ":99999", "[Pp]ort"),
        ("[broker]", '[broker]\nca_file = "ca.pem"', "need mqtts"),
        ("[broker]", '[broker]\nprefix = "a/#"', "prefix"),
        ('id = "$.n"', "", "at_least_once = true"),
        ("topic[1]", "topic[2]", "levels 0 to 1"),
        ('"$"', '"stats.rtt"', r"such as '\$.stats.rtt'"),
        (
            "[[experiment.source]]",
            SOURCE + "[[experiment.source]]",
            r"'checkout': source 2, 'fleet/\+': it would never",
        ),
        ("fleet/+", "fleet/#/x", "MQTT filter"),
        ("fleet/+", "$share/g/x", "one runner"),
        ("[[experiment]]", GOOD[GOOD.index("[[") :] + "[[experiment]]", "names must differ"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, (GOOD + SOURCE).replace(old, new))


def test_a_source_may_come_before_a_wider_one_but_not_after_it(tmp_path):
    narrow = SOURCE.replace("fleet/+", "fleet/wallet")
    assert len(load(tmp_path, GOOD + narrow + SOURCE).experiments[0].sources) == 2
    with pytest.raises(ValueError, match="'fleet/wallet': it would never be read"):
        load(tmp_path, GOOD + SOURCE + narrow)


def test_one_topic_may_give_both_exposures_and_rewards(tmp_path):
    source = SOURCE.replace("independent = true", 'unit = "$.user"')
    text = f'{GOOD}window = 5\n{source}{source}kind = "exposures"'
    assert len(load(tmp_path, text).experiments[0].sources) == 2


def test_the_scale_of_one_arm_may_be_estimated(tmp_path):
    [test] = load(tmp_path, GOOD.replace("20", '{control = 1, wallet = "auto"}')).experiments
    assert test.std == {"control": 1, "wallet": "auto"}


def test_a_password_in_the_url_is_refused_without_being_shown(tmp_path):
    with pytest.raises(ValueError, match="password_env") as error:
        load(tmp_path, GOOD.replace("mqtt://", "mqtt://me:hunter2@"))
    assert "hunter2" not in str(error.value)


def test_the_example_loads():
    config = load_config(Path(__file__).parents[2] / "services" / "experiment.toml")
    assert [test.name for test in config.experiments] == ["checkout", "firmware", "sensors"]


def test_only_contamination_needs_to_be_stated(tmp_path):
    [test] = load(tmp_path, GOOD.replace("std = 20", "")).experiments
    assert test.settings == Settings(("control", "wallet"), contamination=0.01)


def test_every_keyword_but_the_regressor_can_be_written_in_the_file():
    assert set(Options.__annotations__) - set(ExperimentConfig.__struct_fields__) == {"regressor"}
    assert {f.name for f in fields(Metric)} - set(MetricConfig.__struct_fields__) == {"regressor"}


def test_one_error_lists_everything_that_is_missing(tmp_path):
    text = """
        [[experiment]]
        name = "first"
        [[experiment]]
        name = "second"
        arms = ["a", "b"]
        traffic = 0.1
        aggregate = "mean"
    """
    parts = ("a state", "'first' needs arms, contamination", "contamination=", "control", "window")
    with pytest.raises(ValueError, match="(?s)" + ".*".join(parts)):
        load(tmp_path, text)
