"""`--profile` and `bench kernels`."""

import json
import re

import pytest

SMALL = ("--formats", "q4_0,F16,Q4_0", "--rows", "1,20", "--bytes", "2MiB", "-r", 3)


@pytest.fixture(scope="module")
def model(moraine, tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "tiny.gguf"
    moraine("standin", "coder-next", path, "--size", "tiny", "--routing", "raw")
    return path


def profiles(text):
    """By title: the time of a step, their number, and each part's figures."""
    found = {}
    for title, step, count, table in re.findall(
        r"^(.*): ([\d.]+) ms a step .* over (\d+).*\n.*\n((?:.+\n)+)", text, re.M
    ):
        rows = [re.split(r"  +", line) for line in table.splitlines()]
        found[title] = float(step), int(count), {row[1]: [float(it.strip("%")) for it in row[2:]] for row in rows}
    return found


def test_run_prints_a_profile_and_the_same_answer(moraine, model):
    flags = ("run", model, "--gpus", "none", "--ids", "1,2,3", "-n", 9, "--temp", 0, "--draft", "off", "--json")
    plain, profiled = moraine(*flags), moraine(*flags, "--profile")
    assert json.loads(plain.stdout)["logits_hash"] == json.loads(profiled.stdout)["logits_hash"]
    assert not profiles(plain.stderr)
    step, count, parts = profiles(profiled.stderr)["The answer"]
    assert count == 8 and list(parts) == ["Dense", "Attention", "Experts", "Other"]
    assert sum(figures[0] for figures in parts.values()) >= step - 0.003
    assert [len(figures) for figures in parts.values()] == [6, 6, 6, 2]
    assert "took no step" in moraine("run", model, "--gpus", "none", "--ids", "1", "-n", 1, "--profile").stderr


def test_bench_profiles_each_decoding_test(moraine, model):
    flags = ("bench", "-m", model, "--gpus", "none", "-p", 4, "-r", 1, "--no-warmup", "--profile")
    result = moraine(*flags, "-n", 4, "-d", "0,200", "-o", "json")
    assert len(json.loads(result.stdout)) == 4
    found = profiles(result.stderr)
    assert list(found) == ["tiny, tg4", "tiny, tg4 @ d200"]
    (_, steps, shallow), (_, _, deep) = found.values()
    megabytes = 2
    assert steps == 4 and deep["Dense"][megabytes] == shallow["Dense"][megabytes]
    assert deep["Attention"][megabytes] > shallow["Attention"][megabytes]


@pytest.mark.parametrize("command", ["bench", "run"])
def test_prefill_is_profiled(moraine, model, gpus, command):
    prompt = ("-m", model, "-p", 70, "-n", 0, "-r", 1) if command == "bench" else (model, "--ids", "1,2,3", "-n", 2)
    report = moraine(command, *prompt, "--gpus", gpus, "--profile").stderr
    whole, table = re.search(r"(?:pp70|The prompt): ([\d.]+) ms while profiling.\n.*\n((?:.+\n)+)", report).groups()
    rows = [re.split(r"  +", line) for line in table.splitlines()]
    first_device = {part: float(ms) for device, part, ms, _ in rows if device == rows[0][0]}
    assert {"Dense", "Attention", "Experts" if gpus == "none" else "Hits"} <= set(first_device)
    assert sum(first_device.values()) == pytest.approx(float(whole), rel=0.1, abs=0.5)


def test_the_kernel_table_comes_from_its_samples(moraine, tmp_path):
    table = moraine("bench", "kernels", "--on", "SCALAR", *SMALL, "--save", "k.json", cwd=tmp_path).stdout
    record = json.loads((tmp_path / "k.json").read_text())
    timings = record["processors"][0]["timings"]
    assert [(it["format"], it["rows"]) for it in timings] == [("Q4_0", 1), ("Q4_0", 20), ("F16", 1), ("F16", 20)]
    one, many = timings[:2]
    assert one["bytes"] == one["weights"] * 18 // 32 and len(one["seconds"]) == 3
    shown = [float(figure) for figure in re.search(r"\| Q4_0 \| (.*) \|", table)[1].split(" | ")]
    amounts = [(one["bytes"], one), (many["bytes"], many), (20 * many["weights"], many)]
    expected = [amount / sorted(timing["seconds"])[1] / 1e9 for amount, timing in amounts]
    assert shown == pytest.approx(expected, rel=0.01, abs=1e-4)

    def check(*flags, **options):
        return moraine("bench", "check", "--in", "page.md", *flags, cwd=tmp_path, **options).stderr

    (tmp_path / "page.md").write_text("<!-- bench k.json: -->\n<!-- /bench -->\n")
    assert "This differs" in check(status=1)
    check("--write")
    assert table in (tmp_path / "page.md").read_text()
    (tmp_path / "k.json").write_text(json.dumps(record | {"version": 2}))
    assert "of version 2" in check(status=1)
    del timings[1]
    (tmp_path / "k.json").write_text(json.dumps(record))
    assert "not all timed with the same" in check(status=1)


def test_kernels_are_timed_on_a_gpu(moraine, gpus):
    if gpus == "none":
        pytest.skip("needs --gpus")
    assert re.search(r"\| Q4_0 \| [\d.,]+ \|", moraine("bench", "kernels", "--on", "gpu0", *SMALL).stdout)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--formats", "Q4_9"), 'There is no format "Q4_9"'),
        (("--formats", "MXFP8"), 'There is no format "MXFP8"'),
        (("--on", "gpu99"), 'this machine has no "gpu99"'),
        (("--rows", "0"), "--rows: 0 is not from 1"),
        (("--bytes", "1KiB"), "at least 1MiB"),
        (("--save", "model.gguf"), "must end in .json"),
    ],
)
def test_kernels_refuses_bad_flags(moraine, tmp_path, flags, message):
    assert message in moraine("bench", "kernels", *flags, cwd=tmp_path, status=2).stderr
