import numpy as np
import scipy.io
import scipy.sparse
from PIL import Image


def write_sbd(root, **splits):
    """Files in SBD's layout, with its MATLAB struct. Returns the masks by name."""
    for folder in "img", "cls":
        (root / folder).mkdir(parents=True)
    random, masks = np.random.default_rng(0), {}
    for split, names in splits.items():
        (root / f"{split}.txt").write_text("\n".join(names))
        for name in names:
            masks[name] = random.integers(0, 21, (12, 16), np.uint8)
            image = random.integers(0, 256, (12, 16, 3), np.uint8)
            Image.fromarray(image).save(root / "img" / f"{name}.jpg")
            boundaries = np.empty((20, 1), object)
            boundaries.fill(scipy.sparse.csc_matrix((12, 16)))
            struct = {
                "Boundaries": boundaries,
                "Segmentation": masks[name],
                "CategoriesPresent": np.unique(masks[name]),
            }
            scipy.io.savemat(root / "cls" / f"{name}.mat", {"GTcls": struct})
    return masks
