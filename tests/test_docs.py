"""Every guide, snippet and example runs, and every link between pages leads somewhere."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from streamcatoni.runner.embedded import free_port
from tests.brokers import Mosquitto, program

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md"), *(ROOT / "services").rglob("*.md")]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def name(path):
    return path.relative_to(ROOT).as_posix()


def run_script(script, folder):
    result = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", sorted(filter(snippets, PAGES)), ids=name)
def test_the_snippets_of_a_page_run_in_order(page, tmp_path):
    script = tmp_path / "snippets.py"
    script.write_text("\n".join(snippets(page)), encoding="utf-8")
    run_script(script, tmp_path)


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=name)
def test_the_example_runs(example, tmp_path):
    run_script(example, tmp_path)


class Terminal:
    """One bash in `folder`, whose background jobs end with it."""

    def __init__(self, folder):
        self._log = folder / "terminal.log"
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        with self._log.open("ab") as log:
            self._bash = subprocess.Popen(
                [program("bash"), "-e"],
                cwd=folder,
                env=os.environ | {"PATH": path},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        self._entered = 0

    def enter(self, commands):
        """Run the commands, and return what they print on standard output."""
        self._entered += 1
        done, output = f"[step {self._entered} done]", self._log.with_name(f"{self._entered}.out")
        print(f"{{ {commands} }} > {output.name}; echo '{done}'", file=self._bash.stdin, flush=True)
        self.wait_for(done)
        return output.read_text(encoding="utf-8")

    def wait_for(self, words):
        deadline = time.monotonic() + 60
        while words not in (log := self._log.read_text(encoding="utf-8", errors="replace")):
            assert self._bash.poll() is None, f"a command failed:\n{log}"
            assert time.monotonic() < deadline, f"{words!r} was never logged:\n{log}"
            time.sleep(0.05)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with suppress(ProcessLookupError):
            os.killpg(self._bash.pid, signal.SIGKILL)
        self._bash.communicate()


def follow(guide, folder):
    """Do as a guide says, on free ports. Return the output that it shows, and the real one.

    A file's first line names it. Prose that says "logs `word`" waits for that word.
    """
    text = guide.read_text(encoding="utf-8")
    with ExitStack() as stack:
        ports = {"1884": free_port(), "8000": free_port()}
        if "1883" in text:
            ports["1883"] = stack.enter_context(Mosquitto(folder / "broker")).port
        text = re.sub(rf"\b({'|'.join(ports)})\b", lambda port: str(ports[port[0]]), text)
        terminal = stack.enter_context(Terminal(folder))
        for prose, language, block in re.findall(r"(.*?)^```(\w+)\n(.*?)^```", text, re.M | re.S):
            for words in re.findall(r"logs `(.+?)`", prose):
                terminal.wait_for(words)
            if language == "sh":
                printed = terminal.enter(block)
            elif language == "text":
                shown = block
            else:
                (folder / re.match(r"# (\S+)\n", block)[1]).write_text(block, encoding="utf-8")
    return shown, printed


def wording(text):
    """The text without its figures and layout. An interval may be brackets or a remark."""
    return " ".join(re.sub(r"[-+]?\d[\d,.]*|\[.*?\]|\(.*?\)", "0", text).split())


@pytest.mark.parametrize("guide", GUIDES, ids=name)
def test_a_guide_prints_what_it_shows(guide, tmp_path):
    shown, printed = follow(guide, tmp_path)
    if "streamcatoni run" not in guide.read_text(encoding="utf-8"):
        assert printed == shown, printed
        return
    # A live test's figures depend on how many windows have closed when it is read.
    decision = re.sub(r"\d[\d,]*\\ samples", "[0-9,]+ samples", re.escape(shown.splitlines()[0]))
    assert re.search(f"^{decision}$", printed, re.M), printed
    for paragraph in shown.split("\n\n"):
        assert wording(paragraph) in wording(printed), printed


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES + GUIDES), ids=name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
