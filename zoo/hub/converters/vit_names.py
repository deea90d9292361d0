"""Regular expressions that turn our vision transformer's names into the published ones."""

DINOV2 = {
    "^patches/": "embeddings.patch_embeddings.projection.",
    "^positions/class_token": "embeddings.cls_token",
    "^positions/table": "embeddings.position_embeddings",
    "^positions/registers": "embeddings.register_tokens",
    "^final_norm/": "layernorm.",
    r"^block(\d+)/": r"encoder.layer.\1.",
    "(query|key|value)/": r"attention.attention.\1.",
    "mix/": "attention.output.dense.",
    "attention_norm/": "norm1.",
    "attention_scale": "layer_scale1.lambda1",
    "mlp_norm/": "norm2.",
    "widen/": "mlp.fc1.",
    "narrow/": "mlp.fc2.",
    "mlp_scale": "layer_scale2.lambda1",
}
EOMT = DINOV2 | {
    "^positions/table": "embeddings.position_embeddings.weight",
    r"^block(\d+)/": r"layers.\1.",
    "(query|key|value)/": r"attention.\1_proj.",
    "mix/": "attention.out_proj.",
    r"\.([qkv])(uery|ey|alue)_proj": r".\1_proj",
}
GATED_MLP = {"mlp.fc1": "mlp.weights_in", "mlp.fc2": "mlp.weights_out"}
