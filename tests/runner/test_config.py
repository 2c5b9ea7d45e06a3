from pathlib import Path

import pytest

from streamcatoni.runner.config import load_config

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
        ("mqtt://", "http://", "url must be"),
        (":1883", ":99999", "[Pp]ort"),
        ("[broker]", '[broker]\nca_file = "ca.pem"', "need mqtts"),
        ("[broker]", '[broker]\nprefix = "a/#"', "prefix"),
        ('id = "$.n"', "", "at_least_once = true"),
        ("topic[1]", "topic[2]", "levels 0 to 1"),
        ('"$"', '"stats.rtt"', r"such as '\$.stats.rtt'"),
        (
            'id = "$.n"\n',
            'id = "$.n"\n' + SOURCE,
            r"source 2 of 'checkout', 'fleet/\+', would never",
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
    with pytest.raises(ValueError, match="'fleet/wallet', would never be read"):
        load(tmp_path, GOOD + SOURCE + narrow)


def test_one_topic_may_give_both_exposures_and_rewards(tmp_path):
    source = SOURCE + 'unit = "$.user"\n'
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
