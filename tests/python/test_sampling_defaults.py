"""A model's file may recommend how to sample from it."""

import json

import gguf
import pytest
from server_fixture import serve, tiny_model


@pytest.fixture(scope="module")
def model(moraine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampling")
    reader = gguf.GGUFReader(tiny_model(moraine, folder))
    writer = gguf.GGUFWriter(folder / "m.gguf", reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.")):
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
    writer.add_sampling_temp(1.5)
    writer.add_sampling_top_k(1)
    writer.add_sampling_top_p(0.5)
    writer.add_sampling_min_p(7.0)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "m.gguf"


def test_run_follows_the_file(moraine, model):
    def tokens(*flags):
        result = moraine("run", model, "--gpus", "none", "--ids", 5, "-n", 12, "--ignore-eos", "--json", *flags)
        return json.loads(result.stdout)["tokens"]

    assert tokens("--seed", 1) == tokens("--temp", 0) != tokens("--seed", 1, "--top-k", 40, "--top-p", 1)


def test_a_flag_or_a_setting_overrules_the_file_even_with_the_usual_value(moraine, model):
    with serve(moraine, model, "--top-k", 40, env={"MORAINE_TOP_P": "0.95"}) as server:
        sampling = server.get("/props").json["default_generation_settings"]["params"]
        assert "general.sampling.min_p is ignored" in server.log()
    expected = {"temperature": 1.5, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
    assert {key: sampling[key] for key in expected} == pytest.approx(expected)
