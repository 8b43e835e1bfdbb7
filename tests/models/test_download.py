import json
from concurrent.futures import ThreadPoolExecutor

import gguf
import httpx2
import numpy as np
import pytest
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from react_agent import load_model
from react_agent.errors import SetupError
from react_agent.models.catalog import DEFAULT, HubFile, find_model, parse_hub_file
from react_agent.models.download import download, download_file

WIDTH = 32
SMALL = find_model("1.7B")
PUBLISHED = SMALL.published_gguf.filename


def checkpoint(model_type="llama"):
    """One layer with two heads, in which row `n` of the query matrix is filled with `n`."""
    rows = np.repeat(np.arange(WIDTH, dtype=np.float32), WIDTH)
    data = (rows.view(np.uint32) >> 16).astype(np.uint16).tobytes()
    entry = {"dtype": "BF16", "shape": [WIDTH, WIDTH], "data_offsets": [0, len(data)]}
    header = json.dumps({"model.layers.0.self_attn.q_proj.weight": entry}).encode()
    documents = {
        "config.json": {
            "model_type": model_type,
            "num_hidden_layers": 1,
            "max_position_embeddings": 64,
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10000,
            "bos_token_id": 0,
            "eos_token_id": 1,
        },
        "tokenizer.json": {
            "model": {"vocab": {"a": 0, "b": 1}, "merges": [["a", "b"]]},
            "added_tokens": [{"id": 2, "content": "<tool_call>", "special": False}],
        },
    }
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    return files | {"model.safetensors": len(header).to_bytes(8, "little") + header + data}


class Hub:
    """Serves `files`, raises those that are exceptions, and refuses the rest."""

    def __init__(self):
        self.files = {}
        self.requests = []

    def __call__(self, repo, name, *, local_dir):
        self.requests.append(name)
        if name not in self.files:
            response = httpx2.Response(403, request=httpx2.Request("HEAD", "http://hub.invalid"))
            raise HfHubHTTPError("403 Forbidden", response=response)
        if isinstance(self.files[name], BaseException):
            raise self.files[name]
        (local_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (local_dir / name).write_bytes(self.files[name])
        return str(local_dir / name)


@pytest.fixture
def hub(monkeypatch):
    hub = Hub()
    monkeypatch.setattr("react_agent.models.download.hf_hub_download", hub)
    return hub


@pytest.fixture
def target(tmp_path):
    return tmp_path / "models" / "model.gguf"


def test_the_publishers_file_is_fetched_once_however_many_ask(hub, target, capsys):
    hub.files = {PUBLISHED: b"weights"}
    with ThreadPoolExecutor() as pool:
        list(pool.map(download, [SMALL] * 4, [target] * 4))
    assert target.read_bytes() == b"weights"
    assert hub.requests == [PUBLISHED]
    assert capsys.readouterr().out == ""


def test_when_it_is_refused_the_safetensors_are_converted_and_removed(hub, target):
    hub.files = checkpoint()
    download(SMALL, target)
    (tensor,) = gguf.GGUFReader(target).tensors
    rows = gguf.dequantize(tensor.data, tensor.tensor_type)[:, 0].round()
    assert (tensor.name, tensor.tensor_type.name) == ("blk.0.attn_q.weight", "Q8_0")
    assert list(rows[:4]) + list(rows[16:20]) == [0, 8, 1, 9, 16, 24, 17, 25]
    assert not list(target.parent.rglob("*.safetensors"))


def test_an_interrupted_conversion_leaves_no_model_and_the_next_try_works(hub, target, monkeypatch):
    def press_ctrl_c(writer, tensor):
        raise KeyboardInterrupt

    hub.files = checkpoint()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(gguf.GGUFWriter, "write_tensor_data", press_ctrl_c)
        download(SMALL, target)
    assert not target.exists()
    download(SMALL, target)
    assert len(gguf.GGUFReader(target).tensors) == 1


def test_a_network_failure_names_the_fix_and_does_not_start_the_larger_download(hub, target):
    hub.files = checkpoint() | {PUBLISHED: LocalEntryNotFoundError("offline\nmore")}
    with pytest.raises(SetupError, match=r"Check the connection.*\(offline\)$"):
        download(SMALL, target)
    assert hub.requests == [PUBLISHED]


def test_the_default_is_converted_from_its_shards(hub, target):
    hub.files = checkpoint("smollm3")
    first = hub.files.pop("model.safetensors")
    hub.files["model-00001-of-00002.safetensors"] = first
    hub.files["model-00002-of-00002.safetensors"] = first.replace(b"q_proj", b"v_proj")
    download(DEFAULT, target)
    reader = gguf.GGUFReader(target)
    assert [(tensor.name, tensor.tensor_type.name) for tensor in reader.tensors] == [
        ("blk.0.attn_q.weight", "Q8_0"),
        ("blk.0.attn_v.weight", "Q8_0"),
    ]
    assert reader.fields["general.architecture"].contents() == "smollm3"
    assert reader.fields["tokenizer.ggml.tokens"].contents() == ["a", "b", "<tool_call>"]
    assert reader.fields["tokenizer.ggml.merges"].contents() == ["a b"]


def test_every_part_of_a_split_model_is_downloaded(hub, target):
    hub.files = {f"q4/m-0000{n}-of-00002.gguf": bytes([n]) for n in (1, 2)}
    download_file(HubFile("org/repo", "q4/m-00001-of-00002.gguf"), target)
    assert [path.read_bytes() for path in sorted(target.parent.glob("*.gguf"))] == [b"\1", b"\2"]


def test_a_file_that_the_hub_refuses_names_the_fix(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("REACT_AGENT_CACHE_DIR", str(tmp_path))
    with pytest.raises(SetupError, match=r"org/repo:m\.gguf\. Check the name"):
        load_model("local:org/repo:m.gguf")


@pytest.mark.parametrize("name", ["org/repo:../m.gguf", "../repo:m.gguf", "C:/models/m.gguf"])
def test_a_path_is_not_taken_for_a_file_on_the_hub(name):
    assert parse_hub_file(name) is None
