"""Fixtures for the tests that drive the real program."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LARGE_PACKAGES = re.compile(
    r"\b(torch|transformers|llama_cpp|need\(.llama-server|litellm|claude_agent_sdk|codex_cli_bin)\b"
)
NOT_DOWNLOADED = re.compile(r"cannot download (\S+): ")


class Moraine:
    """Runs the program: `moraine("inspect", path).stdout`."""

    def __init__(self, path):
        self.path = path

    def __call__(self, *args, status=0, input="", env=None, timeout=600, **options):
        """Fails the test unless the exit status is `status`; None takes any. Output is bytes if `input` is."""
        result = subprocess.run(
            [self.path, *map(str, args)],
            input=input.encode() if isinstance(input, str) else input,
            capture_output=True,
            env={**os.environ, **(env or {})},
            timeout=timeout,
            **options,
        )
        if isinstance(input, str):  # Text mode would translate carriage returns.
            result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert status in (None, result.returncode), f"exit status {result.returncode}: {result.stderr}"
        return result


def pytest_addoption(parser):
    parser.addoption("--build-dir", default="build", help="the folder that holds the moraine program")
    parser.addoption("--gpus", default="none", help="the value of --gpus in the tests that load a model")
    parser.addoption("--hip-module", help="a moraine-hip.so, for the test of a machine without AMD's GPUs")
    parser.addoption("--windows-build", help="the folder of a build for Windows, whose packages to run under Wine")
    parser.addoption("--large-model", help="a model over 12 GiB, for the tests of the expert cache on a GPU")
    parser.addoption("--part", choices=["quick", "large"], help="only the files without or with the large packages")


def needs_large_packages(test_file):
    source = test_file.read_text()
    imported = [test_file.with_name(f"{name}.py") for name in re.findall(r"^from (test_\w+) import", source, re.M)]
    return bool(LARGE_PACKAGES.search(source)) or any(map(needs_large_packages, imported))


def pytest_ignore_collect(collection_path, config):
    part = config.getoption("--part")
    if part and collection_path.match("test_*.py") and needs_large_packages(collection_path) != (part == "large"):
        return True


def skip_without_download(name, cause):
    """Skips the test, and has the run's summary name what is missing."""
    pytest.skip(f"cannot download {name}: {cause}")


def pytest_terminal_summary(terminalreporter, config):
    """The two parts of `make test` share one list in the build's folder, which .ci/run reads too."""
    if hasattr(config, "workerinput"):  # One of xdist's workers. Their controller gets all reports.
        return
    reasons = "\n".join(str(report.longrepr) for report in terminalreporter.stats.get("skipped", []))
    not_downloaded = set(NOT_DOWNLOADED.findall(reasons))
    if config.getoption("--part"):
        record = ROOT / config.getoption("--build-dir") / "not-downloaded.txt"
        not_downloaded.update(record.read_text().split() if record.exists() else [])
        record.write_text(" ".join(sorted(not_downloaded)))
    if not_downloaded:
        terminalreporter.section("NOT TESTED, as these could not be downloaded", red=True, bold=True)
        terminalreporter.line("\n".join(sorted(not_downloaded)))


@pytest.fixture(scope="session", autouse=True)
def without_the_developers_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        for name in [name for name in os.environ if name.startswith("MORAINE_")]:
            patch.delenv(name)
        patch.setenv("MORAINE_EXPERT_HISTORY", "off")  # No test depends on those before it.
        yield


@pytest.fixture(scope="session")
def gpus(request):
    return request.config.getoption("--gpus")


@pytest.fixture(scope="session")
def build_dir(request):
    return ROOT / request.config.getoption("--build-dir")


@pytest.fixture(scope="session")
def moraine(build_dir):
    path = build_dir / "moraine"
    if not path.exists():
        pytest.fail(f"{path} does not exist. Build it, or name its folder with --build-dir.")
    return Moraine(path)


def pull(moraine, repository):
    """Skips if the server cannot be reached or withholds the model. Any other failure is the program's."""
    result = moraine("pull", repository, status=None, timeout=3600)
    if result.returncode == 1 and any(cause in result.stderr for cause in ("Cannot reach", "(HTTP ")):
        skip_without_download(repository, result.stderr.strip())
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip())


@pytest.fixture(scope="session")
def smollm2(moraine):
    """A small trained dense model, as Q8_0."""
    return pull(moraine, "HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def granite(moraine):
    """A small trained Mixture-of-Experts model, as Q8_0."""
    return pull(moraine, "ibm-granite/granite-3.1-1b-a400m-instruct")
