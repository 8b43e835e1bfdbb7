"""Converts a checkpoint from safetensors to GGUF, with numpy alone.

It knows the architectures of the models in the catalog: Llama (SmolLM2), SmolLM3 and Granite.
"""

import json
import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Quantization
from gguf.utility import LocalTensor, SafetensorsLocal
from huggingface_hub.utils.tqdm import tqdm
from numpy.typing import NDArray

_ARCHITECTURES = {
    # Hugging Face's model_type: llama.cpp's architecture and pre-tokenizer.
    "llama": (gguf.MODEL_ARCH.LLAMA, "smollm"),
    "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe"),
    "granite": (gguf.MODEL_ARCH.GRANITE, "refact"),
}


def convert(source: Path, target: Path, chat_template: str) -> None:
    """Write the checkpoint in the folder `source` to `target`, holding one tensor at a time."""
    config = _read_json(source / "config.json")
    architecture, pre_tokenizer = _ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    tensors = {names[name.removesuffix(".weight")]: tensor for name, tensor in _tensors(source)}
    kinds = {name: _kind(tensor) for name, tensor in tensors.items()}
    with closing(gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])) as writer:
        _add_architecture(writer, config)
        _add_tokenizer(writer, source, config, pre_tokenizer)
        writer.add_chat_template(chat_template)
        for name, tensor in tensors.items():
            size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kinds[name]))
            writer.add_tensor_info(
                f"{name}.weight", tensor.shape, np.dtype(np.float32), size, kinds[name]
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in tqdm(tensors.items(), "Converting"):  # type: ignore[no-untyped-call]
            weights = _permute_for_rope(name, _as_float32(tensor), config)
            writer.write_tensor_data(gguf.quantize(weights, kinds[name]))


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _tensors(source: Path) -> Iterator[tuple[str, LocalTensor]]:
    for shard in sorted(source.glob("*.safetensors")):
        yield from SafetensorsLocal(shard).tensors.items()


def _kind(tensor: LocalTensor) -> Quantization:
    """Matrices are quantized to eight bits, and norms stay exact."""
    return Quantization.F32 if len(tensor.shape) == 1 else Quantization.Q8_0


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
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, source: Path, config: dict[str, Any], pre_tokenizer: str
) -> None:
    tokenizer = _read_json(source / "tokenizer.json")
    tokens = {
        number: (text, gguf.TokenType.NORMAL)
        for text, number in tokenizer["model"]["vocab"].items()
    }
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    texts, kinds = zip(*(tokens[number] for number in sorted(tokens)), strict=True)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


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
