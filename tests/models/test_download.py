import json
from concurrent.futures import ThreadPoolExecutor

import gguf
import httpx2
import numpy as np
import pytest
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from react_agent.errors import SetupError
from react_agent.models.catalog import DEFAULT
from react_agent.models.download import download

WIDTH = 32


def checkpoint():
    """One layer with two heads, in which row `n` of the query matrix is filled with `n`."""
    rows = np.repeat(np.arange(WIDTH, dtype=np.float32), WIDTH)
    data = (rows.view(np.uint32) >> 16).astype(np.uint16).tobytes()
    entry = {"dtype": "BF16", "shape": [WIDTH, WIDTH], "data_offsets": [0, len(data)]}
    header = json.dumps({"model.layers.0.self_attn.q_proj.weight": entry}).encode()
    documents = {
        "config.json": {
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
            "model": {"vocab": {"a": 0, "b": 1}, "merges": ["a b"]},
            "added_tokens": [],
        },
        "tokenizer_config.json": {"chat_template": "{{ messages }}"},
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
        local_dir.mkdir(exist_ok=True)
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
    hub.files = {DEFAULT.published_gguf: b"weights"}
    with ThreadPoolExecutor() as pool:
        list(pool.map(download, [DEFAULT] * 4, [target] * 4))
    assert target.read_bytes() == b"weights"
    assert hub.requests == [DEFAULT.published_gguf]
    assert capsys.readouterr().out == ""


def test_when_it_is_refused_the_safetensors_are_converted_and_removed(hub, target):
    hub.files = checkpoint()
    download(DEFAULT, target)
    (tensor,) = gguf.GGUFReader(target).tensors
    rows = gguf.dequantize(tensor.data, tensor.tensor_type)[:, 0].round()
    assert (tensor.name, tensor.tensor_type.name) == ("blk.0.attn_q.weight", "Q8_0")
    assert list(rows[:4]) + list(rows[16:20]) == [0, 8, 1, 9, 16, 24, 17, 25]
    assert not list(target.parent.rglob("*.safetensors"))


def test_an_interrupted_conversion_leaves_no_model_and_the_next_try_works(hub, target, monkeypatch):
    def press_ctrl_c(writer):
        raise KeyboardInterrupt

    hub.files = checkpoint()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(gguf.GGUFWriter, "write_tensors_to_file", press_ctrl_c)
        download(DEFAULT, target)
    assert not target.exists()
    download(DEFAULT, target)
    assert len(gguf.GGUFReader(target).tensors) == 1


def test_a_network_failure_names_the_fix_and_does_not_start_the_larger_download(hub, target):
    hub.files = checkpoint() | {DEFAULT.published_gguf: LocalEntryNotFoundError("offline\nmore")}
    with pytest.raises(SetupError, match=r"Check the connection.*\(offline\)$"):
        download(DEFAULT, target)
    assert hub.requests == [DEFAULT.published_gguf]
