import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from streamcatoni.cli import comparison
from streamcatoni.cli.main import SUMMARIES, main
from streamcatoni.experiment.settings import MIN_SAMPLES, Settings
from streamcatoni.files.units import AGGREGATES


@pytest.mark.parametrize("command", ["", *SUMMARIES])
def test_help_loads_no_numpy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "streamcatoni", *command.split(), "-h"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert result.stdout.startswith(f"Usage: streamcatoni {command}")
    assert "click" in result.stderr
    assert "numpy" not in result.stderr


def test_the_help_gives_the_librarys_defaults():
    text = " ".join(CliRunner().invoke(main, ["analyze", "-h"]).stdout.split())
    for default in (Settings.delta, Settings.adversary, Settings.rule):
        assert f"[{default}]" in text
    assert f"[{MIN_SAMPLES} with" in text
    assert all(name in text for name in AGGREGATES)


def test_an_unknown_command_is_bad_input():
    result = CliRunner().invoke(main, ["main"])
    assert result.exit_code == 2
    assert "No such command" in result.stderr


@click.command()
@comparison.test_options
def keywords(**given):
    return given


def parse(arguments):
    return keywords.main(f"--contamination 0 {arguments}".split(), standalone_mode=False)


@pytest.mark.parametrize(
    ("arguments", "name", "value"),
    [
        ("", "std", None),
        ("--std 2", "std", 2.0),
        ("--std auto", "std", "auto"),
        ("--std a=1 --std x=y=2", "std", {"a": 1.0, "x=y": 2.0}),
        ("--bounds -5 5", "bounds", (-5.0, 5.0)),
        ("--weights a=9,b=1", "weights", {"a": 9.0, "b": 1.0}),
        ("--weights any", "weights", "any"),
        (
            "--metric x,minimize,bounds=-1:1,per=n,tolerance=0.1 --metric y",
            "metrics",
            (("x", {"minimize": True, "bounds": (-1, 1), "per": "n", "tolerance": 0.1}), ("y", {})),
        ),
        ("--moment 1.5 4", "moment", (1.5, 4.0)),
    ],
)
def test_options_arrive_as_the_python_keywords(arguments, name, value):
    assert parse(arguments)[name] == value


@pytest.mark.parametrize(
    "arguments",
    [
        *("--std wide", "--std 1 --std 2", "--std 1 --std a=2", "--std a=1 --std a=2"),
        *("--weights 9,1", "--weights a=x", "--metric x,low", "--metric x,bounds=1"),
    ],
)
def test_an_unclear_value_is_refused(arguments):
    with pytest.raises(click.BadParameter):
        parse(arguments)
