"""A tiny SigLIP of random weights, in the files of transformers, and its logits in NumPy."""

import json

import numpy as np
import safetensors.numpy
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from zoo.hub.catalogue import PRETRAINED

NAME = "siglip2_base"
WIDTH, HEADS, SIDE, PATCH, LENGTH = 16, 2, 32, 8, 12
WORDS = ["<pad>", "<eos>", "<unk>", "a", "photo", "of", ".", "ripe", "green", "apple", "pear"]


def write(hub_cache):
    """Puts the files where the hub's cache would have them, and returns their folder."""
    source = PRETRAINED[NAME].source
    folder = hub_cache / source.cache_folder.name / "snapshots" / source.revision
    folder.mkdir(parents=True)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "num_hidden_layers": 2}
    sizes["num_attention_heads"] = HEADS
    config = {
        "model_type": "siglip",
        "vision_config": sizes | {"image_size": SIDE, "patch_size": PATCH},
        "text_config": sizes | {"max_position_embeddings": LENGTH, "vocab_size": len(WORDS)},
    }
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file(_tensors(), folder / "model.safetensors")
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A <eos>", None, [("<eos>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def token_ids(texts):
    rows = [[WORDS.index(word) for word in text.split()] + [1] for text in texts]
    return np.array([row + [0] * (LENGTH - len(row)) for row in rows])


def pixel_values(image):
    """Returns `[3, side, side]` in -1..1."""
    square = Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.asarray(square, np.float32).transpose(2, 0, 1) / 127.5 - 1


def logits(image, texts):
    """Follows the paper in NumPy. A test of peers holds this to transformers."""
    w = _tensors()

    def linear(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x, name):
        scaled = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return scaled * w[f"{name}.weight"] + w[f"{name}.bias"]

    def mlp(x, name):
        x = linear(x, f"{name}.fc1")
        return linear(
            x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))), f"{name}.fc2"
        )

    def attend(*parts):
        q, k, v = (each.reshape(len(each), HEADS, -1) for each in parts)
        weights = np.exp(np.einsum("nhc,mhc->hnm", q, k) / q.shape[-1] ** 0.5)
        return np.einsum("hnm,mhc->nhc", weights / weights.sum(-1, keepdims=True), v).reshape(
            -1, WIDTH
        )

    def encode(x, tower):
        x = x + w[f"{tower}.embeddings.position_embedding.weight"]
        for block in (f"{tower}.encoder.layers.{n}" for n in range(2)):
            normed = norm(x, f"{block}.layer_norm1")
            mixed = attend(*(linear(normed, f"{block}.self_attn.{n}_proj") for n in "qkv"))
            x = x + linear(mixed, f"{block}.self_attn.out_proj")
            x = x + mlp(norm(x, f"{block}.layer_norm2"), f"{block}.mlp")
        return x

    patches = pixel_values(image).reshape(3, 4, PATCH, 4, PATCH).transpose(1, 3, 0, 2, 4)
    name, head = "vision_model.embeddings.patch_embedding", "vision_model.head"
    x = patches.reshape(16, -1) @ w[f"{name}.weight"].reshape(WIDTH, -1).T + w[f"{name}.bias"]
    x = norm(encode(x, "vision_model"), "vision_model.post_layernorm")
    stacked = (np.split(w[f"{head}.attention.in_proj_{kind}"], 3) for kind in ("weight", "bias"))
    parts = zip((w[f"{head}.probe"][0], x, x), *stacked, strict=True)
    x = linear(attend(*(a @ b.T + c for a, b, c in parts)), f"{head}.attention.out_proj")
    picture = (x + mlp(norm(x, f"{head}.layernorm"), f"{head}.mlp"))[0]

    tokens = w["text_model.embeddings.token_embedding.weight"][token_ids(texts)]
    last = np.array([encode(each, "text_model")[-1] for each in tokens])
    words = linear(norm(last, "text_model.final_layer_norm"), "text_model.head")
    cosines = words @ picture / np.linalg.norm(words, axis=1) / np.linalg.norm(picture)
    return np.exp(w["logit_scale"]) * cosines + w["logit_bias"]


def _tensors():
    square, hidden = (WIDTH, WIDTH), 2 * WIDTH
    mlp = {"mlp.fc1": (hidden, WIDTH), "mlp.fc2": (WIDTH, hidden)}
    block = {f"self_attn.{name}_proj": square for name in ("q", "k", "v", "out")}
    block |= {"layer_norm1": (WIDTH,), "layer_norm2": (WIDTH,), **mlp}
    head = {"attention.out_proj": square, "layernorm": (WIDTH,), **mlp}
    layers = {
        **{
            f"{tower}_model.encoder.layers.{n}.{name}": shape
            for tower in ("vision", "text")
            for n in range(2)
            for name, shape in block.items()
        },
        **{f"vision_model.head.{name}": shape for name, shape in head.items()},
        "vision_model.embeddings.patch_embedding": (WIDTH, 3, PATCH, PATCH),
        "vision_model.post_layernorm": (WIDTH,),
        "text_model.final_layer_norm": (WIDTH,),
        "text_model.head": square,
    }
    shapes = {
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": shape[:1] for name, shape in layers.items()},
        "vision_model.embeddings.position_embedding.weight": ((SIDE // PATCH) ** 2, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
        "vision_model.head.probe": (1, 1, WIDTH),
        "text_model.embeddings.position_embedding.weight": (LENGTH, WIDTH),
        "text_model.embeddings.token_embedding.weight": (len(WORDS), WIDTH),
    }
    random = np.random.default_rng(0)
    tensors = {name: random.normal(0, 0.3, shape) for name, shape in shapes.items()}
    tensors |= {
        name: each + 1 for name, each in tensors.items() if "norm" in name and "weight" in name
    }
    tensors |= {"logit_scale": np.array([4.0]), "logit_bias": np.array([-3.0])}
    return {name: each.astype(np.float32) for name, each in tensors.items()}
