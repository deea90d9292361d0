"""Makes a classifier from the names of its classes alone (zero-shot classification)."""

import dataclasses
import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors
from keras import ops

from zoo.errors import UserError, first_few
from zoo.hub.catalogue import Pretrained
from zoo.hub.converters.siglip_names import assign_tower
from zoo.hub.download import fetch
from zoo.models.classification import Classifier
from zoo.models.siglip import ImageTower, TextTower

_BATCH_SIZE = 32


def from_class_names(
    record: Pretrained, class_names: Sequence[str] | None, prompt: str | None, **arguments: Any
) -> Classifier:
    """Builds the image tower under a head whose weights are the embeddings of the class names.

    Args:
        prompt: A sentence with `{}` in the place of a name. By default the checkpoint's.
    """
    texts = _texts(record, class_names, prompt or record.prompt or "{}")
    image_sizes, text_sizes = record.sizes()
    ids = _token_ids(record, texts, text_sizes["length"])
    images, words = ImageTower(**image_sizes), TextTower(**text_sizes)
    with safetensors.safe_open(fetch(record.source), "numpy") as file:
        assign_tower(images.get_layer("encoder"), file, "vision_model.", record)
        assign_tower(words, file, "text_model.", record)
        table = file.get_slice("text_model.embeddings.token_embedding.weight")
        rows = {token: table[token : token + 1][0] for token in set(ids.ravel().tolist())}
        scale, bias = np.exp(file.get_tensor("logit_scale")), file.get_tensor("logit_bias")
    batches = np.array_split(ids, -(-len(ids) // _BATCH_SIZE))
    embedded = (np.array([[rows[token] for token in text] for text in each]) for each in batches)
    embeddings = np.concatenate([ops.convert_to_numpy(words(each)) for each in embedded])

    images.is_pretrained = True
    model = Classifier(len(texts), images, class_names=class_names, stretch=True, **arguments)
    model.infer_at(model.to_training_scale.image_size or ())  # It refuses another `image_size`.
    model.head.get_layer("logits").set_weights([scale * embeddings.T, bias.repeat(len(texts))])
    return model


def _texts(record: Pretrained, class_names: Sequence[str] | None, prompt: str) -> list[str]:
    """Puts each name into the prompt, in lower case as the text tower was trained."""
    if not class_names or isinstance(class_names, str) or len(class_names) < 2:
        raise UserError(
            f"{record.name} chooses among the classes that you name. Give two or more, as in "
            '--class_names=ripe,unripe, or in Python class_names=["ripe", "unripe"].'
        )
    if "{}" not in prompt:
        raise UserError(f"The prompt needs {{}} for a class's name, as in {record.prompt!r}.")
    texts = [prompt.replace("{}", name.replace("_", " ")).lower() for name in class_names]
    if twins := [name for name, t in zip(class_names, texts, strict=True) if texts.count(t) > 1]:
        raise UserError(f"{record.name} reads {first_few(twins)} as the same words. Rename one.")
    return texts


def _token_ids(record: Pretrained, texts: list[str], length: int) -> np.ndarray:
    """Returns int `[N, length]`, padded with zeros."""
    if importlib.util.find_spec("tokenizers") is None:
        raise UserError(f"{record.name} needs the tokenizers package: pip install '.[text]'.")
    from tokenizers import Tokenizer

    path = fetch(dataclasses.replace(record.source, name="tokenizer.json"))
    tokenizer, ids = Tokenizer.from_file(str(path)), np.zeros((len(texts), length), int)
    for row, text in zip(ids, texts, strict=True):
        if len(tokens := tokenizer.encode(text).ids) > length:
            raise UserError(f"{text[:60]!r} has more than {length} tokens. Shorten it.")
        row[: len(tokens)] = tokens
    return ids
