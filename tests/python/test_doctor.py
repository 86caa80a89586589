"""`doctor` and the discovery of GPUs, with copies of the program beside chosen modules."""

import json
import re
import shutil
from pathlib import Path

import pytest
from conftest import Moraine


@pytest.fixture
def installed(moraine, tmp_path, monkeypatch):
    """Installs the program with the given modules alone."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "private name"
    folder.mkdir()

    def install(*modules):
        for module in modules:
            shutil.copy(module, folder)
        return Moraine(shutil.copy(moraine.path, folder))

    return install


@pytest.fixture
def emulated(installed, build_dir):
    """Runs the program on the emulator, with the traits of tests/emulator/traits.h."""
    module = build_dir / "tests/moraine-emulator.so"
    if not module.exists():
        pytest.skip("The GPU emulator has not been built.")
    program = installed(module)
    return lambda traits, *args, **options: program(*args, env={"MORAINE_EMULATED_GPU": traits}, **options)


@pytest.fixture(scope="module")
def ask(moraine, tmp_path_factory):
    """The arguments of a run that answers [302, 303]."""
    path = tmp_path_factory.mktemp("doctor") / "chain.gguf"
    moraine("standin", "coder-next", path, "--size", "tiny", "--routing", "skewed")
    return "run", path, "--ids", "300,301", "-n", 2, "--temp", 0, "--json"


def assert_runs_on_the_cpu(program, ask):
    result = program(*ask)
    answer = json.loads(result.stdout)
    assert answer["tokens"] == [302, 303]
    assert answer["logits_hash"] == json.loads(program(*ask, "--gpus", "none").stdout)["logits_hash"]
    return result


def test_without_a_module_it_describes_the_machine(installed):
    report = installed()("doctor", env={"HIP_VISIBLE_DEVICES": "1,0"}).stdout
    assert re.fullmatch(r"```text\nmoraine \d.*\n(  .*\n)+No GPU was found. Models run on the CPU.\n```\n", report)
    assert "HIP_VISIBLE_DEVICES=1,0" in report


def test_a_report_times_a_stand_in_beside_the_plan_and_deletes_it(installed, tmp_path):
    report = installed()("doctor", "--report").stdout
    speed = r"[1-9][\d.]* tokens/s \(plan [1-9][\d.]*\)"
    assert re.fullmatch(rf"(?s)```text\n.* GB/s\n +Alone +pp\d+ {speed}, tg64 {speed}\n```\n", report)
    assert not list(tmp_path.rglob("*.gguf"))


def test_a_damaged_module_is_named_without_its_folder(installed, ask, tmp_path):
    module = tmp_path / "moraine-other.so"
    module.write_text("No program.")
    program = installed(module)
    report = program("doctor").stdout
    assert re.search(r"moraine-other.so +Cannot load", report)
    assert "private" not in report
    assert "Cannot load moraine-other.so" in assert_runs_on_the_cpu(program, ask).stderr


def test_a_planted_matrix_kernel_fails_and_its_fallback_passes(emulated):
    result = emulated("rdna4 wrong-matrix", "doctor", status=1)
    portable, matrix = result.stdout.split("Matrix kernels")
    assert "FAILED" not in portable
    assert re.search(r"(?s)Portable kernels +start-up check passed.*Handoff +spin\n +Time-out +passed", portable)
    failed = re.findall(r"(?m)^    (\w.*?)  +FAILED", matrix)
    assert failed == ["Products in a prompt", "Large products", "Experts", "Attention", "Delta net", "Vision towers"]
    assert "1 of 1 GPUs failed" in result.stderr


def test_a_model_runs_on_the_fallback_of_a_planted_matrix_kernel(emulated, ask):
    result = emulated("rdna4 wrong-matrix", *ask, "--gpus", 0)
    assert result.stderr.count("portable fallbacks take over") == 1
    assert json.loads(result.stdout)["tokens"] == [302, 303]


def test_a_device_without_code_is_skipped(emulated, ask):
    assert re.search(r"Skipped +This build has no code for foreign", emulated("foreign", "doctor").stdout)
    assert_runs_on_the_cpu(lambda *args: emulated("foreign", *args), ask)
    assert "no code for foreign" in emulated("foreign", *ask, "--gpus", 0, status=1).stderr


def test_the_hip_module_leaves_a_machine_without_its_gpus_to_the_cpu(installed, ask, request):
    module = request.config.getoption("--hip-module")
    if module is None or Path("/sys/module/amdgpu").exists():
        pytest.skip("This needs --hip-module, and a machine without AMD's driver.")
    program = installed(module)
    assert re.search(r"moraine-hip.so +no device\n", program("doctor").stdout)
    assert "warning" not in assert_runs_on_the_cpu(program, ask).stderr


def test_the_hip_modules_host_side_keeps_to_hips_rules(installed, build_dir, moraine, tmp_path, request):
    module = build_dir / "tests/emulator/hip/moraine-hip_emulated.so"
    # `make test` does not build that module, so one that lies there may be from an earlier build.
    if not request.config.getoption("--hip-module"):
        pytest.skip("This needs --hip-module and the target moraine_hip_emulated, as in `.ci/run hip`.")
    program, env = installed(module), {"MORAINE_EMULATED_GPU": "wave64 aliased"}
    model = tmp_path / "tiny.gguf"
    moraine("standin", "coder-next", model, "--size", "tiny", "--routing", "raw")
    run = ["run", model, "--ids", ",".join(map(str, range(70))), "-n", 8, "--temp", 0, "-c", 128, "--json", "--gpus", 1]

    resident = program(*run, env=env)
    assert "HIP stand-in:" not in resident.stderr and "warning" not in resident.stderr
    least = re.search(r"at least (\d+) MiB", program(*run, "--vram", "1MiB", env=env, status=1).stderr)[1]
    for handoff in ("spin", "sync"):
        tiered = json.loads(program(*run, "--vram", f"{int(least) + 2}MiB", "--handoff", handoff, env=env).stdout)
        assert tiered["logits_hash"] == json.loads(resident.stdout)["logits_hash"]
        assert tiered["experts"]["link"] > 0
