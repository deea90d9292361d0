"""Six small photos with two objects each, to lay out in any way."""

import logging
import re
import shlex

import numpy as np
from PIL import Image

from tests.test_docs import RECIPES
from zoo import files, tasks
from zoo.data.check.usable import require_usable
from zoo.errors import UserError

HEIGHT, WIDTH = 40, 60
NAMES = ["ant", "bee"]
SPLITS = ["train"] * 4 + ["val"] * 2


def boxes(number):
    return [[4 + number, 5, 20 + number, 15], [30, 18 + number, 42, 30 + number]]


def photo(number):
    return np.random.default_rng(number).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)


def mask(number):
    labels = np.zeros((HEIGHT, WIDTH), np.uint8)
    for label, (left, top, right, bottom) in enumerate(boxes(number), 1):
        labels[top:bottom, left:right] = label
    return labels


def corners(box):
    left, top, right, bottom = box
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        files.write_text(path, content)
    else:
        Image.fromarray(content).save(path, "PNG")  # Whatever the suffix, so that nothing is lost.


def lay_out(root, **contents):
    """Each keyword is a pattern of `n`, `split` and `word`, and its value a function of `n`."""
    for number, split in enumerate(SPLITS):
        word = ["oak", "elm tree", "fir", "yew", "ash", "åsp"][number]
        for pattern, content in contents.items():
            save(root / pattern.format(n=number, split=split, word=word), content(number))
    return root


def check(recipe, root, *flags):
    """The checked data set, with its warnings as `notes`."""
    config = RECIPES[recipe].parse([f"--data_dir={root}", "--mode=check_data", *flags])
    handler, logger, warnings = logging.Handler(logging.WARNING), logging.getLogger("zoo"), []
    handler.emit = lambda record: warnings.append(record.getMessage())
    logger.addHandler(handler)
    try:
        require_usable(dataset := tasks.of(config).open_dataset(config), config.data, None)
    except UserError as error:
        warnings.append(str(error))
        raise
    finally:
        logger.removeHandler(handler)
        advised = re.findall(r"--set '?data\.(\w+)", "\n".join(warnings))
        assert set(advised) <= set(type(config.data).model_fields), warnings
    object.__setattr__(dataset, "notes", "\n".join(warnings))
    return dataset


def refusal(recipe, root, *flags):
    try:
        check(recipe, root, *flags)
    except UserError as error:
        return str(error)
    raise AssertionError("It was read.")


def advice(message):
    """The first flags that a message offers, as a shell would pass them on."""
    found = re.search(r"--images=.*|--set (?:'[^']*'|[\w.]+=[\w]+)", message)
    return shlex.split(found[0])


def samples(dataset):
    """By the number of their photo."""
    found = [record.read() for record in (*dataset.train, *dataset.val)]
    numbers = {photo(number).tobytes(): number for number in range(len(SPLITS))}
    assert len(found) == len(SPLITS)
    return {numbers[each["image"].tobytes()]: each for each in found}
