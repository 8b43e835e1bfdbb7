"""Converts a SmolLM2 checkpoint from safetensors to GGUF, with numpy alone."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Quantization
from gguf.utility import LocalTensor, SafetensorsLocal
from huggingface_hub.utils.tqdm import tqdm
from numpy.typing import NDArray

SOURCE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def convert(source: Path, target: Path) -> None:
    """Write the checkpoint in the folder `source` to `target`, with 8-bit weights.

    Q4_0 would be half the size, but the model then fails multi-step tasks.
    """
    config = _read_json(source / "config.json")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = SafetensorsLocal(source / "model.safetensors").tensors
    with closing(gguf.GGUFWriter(target, "llama")) as writer:
        _add_architecture(writer, config)
        _add_tokenizer(writer, source, config)
        for source_name, tensor in tqdm(tensors.items(), "Converting"):  # type: ignore[no-untyped-call]
            name = names[source_name.removesuffix(".weight")]
            weights = _permute_for_rope(name, _as_float32(tensor), config)
            kind = Quantization.F32 if weights.ndim == 1 else Quantization.Q8_0
            writer.add_tensor(f"{name}.weight", gguf.quantize(weights, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, source: Path, config: dict[str, Any]) -> None:
    tokenizer = _read_json(source / "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_read_json(source / "tokenizer_config.json")["chat_template"])


def _as_float32(tensor: LocalTensor) -> NDArray[np.float32]:
    # numpy has no bfloat16, which is the upper half of a float32.
    widened = tensor.mmap_bytes().view(np.uint16).astype(np.uint32)
    widened <<= 16
    return np.asarray(widened).view(np.float32).reshape(tensor.shape)


def _permute_for_rope(
    name: str, weights: NDArray[np.float32], config: dict[str, Any]
) -> NDArray[np.float32]:
    """Interleave the halves of each query and key head, as llama.cpp's rotary embedding expects."""
    if not name.endswith(("attn_q", "attn_k")):
        return weights
    head_size = config["hidden_size"] // config["num_attention_heads"]
    halves = weights.reshape(-1, 2, head_size // 2, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)
