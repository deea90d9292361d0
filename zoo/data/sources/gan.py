"""Opens what a GAN learns from: "images", side-by-side "pairs", or two unpaired "domains"."""

from pathlib import Path

from zoo.config.sections.data import GanData
from zoo.data.holdout import hold_out
from zoo.data.readers.images import folders
from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.finding import entries, spellings, subfolders
from zoo.data.readers.layout.pairing import WHOLE
from zoo.data.readers.tfrecords import tfds
from zoo.data.records import Dataset, Listing, Record
from zoo.data.sources import picture_pairs
from zoo.data.sources.base import DataSource, Request, register_source
from zoo.data.sources.splitting import Splits, shuffled
from zoo.errors import UserError

_SPLITS = ("train", "val", "test")


def _read(config: GanData, location: Path | str, request: Request) -> Dataset:
    """Opens a GAN's data set.

    Without a validation split, generators are scored against all images, and translators against
    images that are held out.
    """
    kind = request.pictures
    if config.reverse and kind == "images":
        raise UserError("data.reverse is for Pix2Pix and CycleGAN. Leave it out.")
    if (config.images or config.side_by_side) and kind != "pairs":
        raise UserError("--images, --labels and data.side_by_side are for Pix2Pix. Leave them out.")
    if config.conditional and kind != "images":
        raise UserError("data.conditional is for models that sample, such as SNGAN. Leave it out.")
    if isinstance(location, str):
        location = tfds.prepared_folder(location.removeprefix("tfds:"), tfds.image_classes)
    source = _Source(location, kind, config)
    training = source.sets(config.train_split, may_be_whole=config.train_split == "train")
    wanted = (source.val_split, "test") if config.val_split == "val" else (config.val_split,)
    names = [name for split in wanted for name in spellings(split, source.splits)]
    if names or config.val_split != "val":
        validation = source.sets([*names, config.val_split][0])
    elif kind == "images":
        validation = training
    else:
        parts = [hold_out(records, config, location) for records in training]
        training, validation = [kept for kept, _ in parts], [held for _, held in parts]
    for extra in config.extra_train:
        named = config.model_copy(
            update={"class_names": source.class_names, "train_split": extra.split}
        )
        more = _Source(extra.dir, kind, named).sets(extra.split, extra.split == "train")
        training = [own + added * extra.repeat for own, added in zip(training, more, strict=True)]
    validation = list(map(shuffled, validation))  # The first so many are then a fair sample.
    if kind == "domains":  # Training sees all of the larger set, and scoring no image twice.
        training = [folders.paired_up(training[0], training[1], max(map(len, training)))]
        validation = [folders.paired_up(validation[0], validation[1], min(map(len, validation)))]
    train, val = training[0] if request.train else [], validation[0] if request.val else []
    roots = [location, *(extra.dir for extra in config.extra_train)]
    description = f"{kind} in {location}{source.found.remark if source.found else ''}"
    return Dataset(description, source.class_names, train, val, roots=roots)


SOURCE = register_source(DataSource(GanData, _read, lambda request: request.pictures))


class _Source:
    def __init__(self, root: Path, kind: str, config: GanData) -> None:
        self._root, self._kind, self._reverse = root, kind, config.reverse
        self._tfds = tfds.TfdsImages.recognise(root)
        if self._tfds and kind != "images":
            raise UserError("Pix2Pix and CycleGAN read folders, and not TFDS. Use --data_dir.")
        names = [folder.name for folder in subfolders(root)]
        self._split_files = picture_pairs.find_pairs(root, config) if kind == "pairs" else {}
        if self._tfds:
            self.splits = self._tfds.splits()
        elif self._split_files:
            self.splits = list(self._split_files)
        elif kind == "domains":
            self.splits = [name[:-1] for name in names if name.endswith("A")]
        else:
            # Beside buses and cars, a train is a class.
            known = {n for split in (*_SPLITS, config.val_split) for n in spellings(split, names)}
            others = {*names} - known - {config.train_split, "runs"}
            is_divided = spellings(config.train_split, names) and (len(known) > 1 or not others)
            self.splits = names if is_divided or config.train_split != "train" else []
        self.class_names = self._class_names(config) if config.conditional else []
        self.found = self._found(config)
        self.val_split = self.found.val_split if self.found else "val"
        if self.found and self.found.remark:
            self.splits = self.found.names

    def sets(self, split: str, may_be_whole: bool = False) -> list[list[Record]]:
        """Returns one list of records, or for two domains the sources and the targets."""
        split = [*spellings(split, self.splits), split][0]
        if self._tfds:
            return [self._tfds.records(split, with_labels=bool(self.class_names))]
        if self.found and (self.splits or may_be_whole):
            return [list(self.found.listing(self.found.stored_name(split)).records)]
        if self._kind == "domains":
            sides = "BA" if self._reverse else "AB"
            return [folders.by_class(self._root / f"{split}{side}", []) for side in sides]
        return [self._images_in(self._root / split)]

    def _found(self, config: GanData) -> Splits | None:
        """Returns the splits of pairs in two files, or of a folder without split folders."""

        def read(split: str) -> Listing:
            if self._split_files:
                return Listing(picture_pairs.records_of(self._split_files[split], self._reverse))
            return Listing(self._images_in(self._root), dict.fromkeys(self.class_names))

        if not self._split_files and (self.splits or self._tfds or self._kind == "domains"):
            return None
        return Splits(self._root, self.splits or [WHOLE], read, config)

    def _images_in(self, folder: Path) -> list[Record]:
        if self._kind == "pairs":
            return folders.side_by_side(folder, self._reverse)
        return folders.by_class(folder, self.class_names)

    def _class_names(self, config: GanData) -> list[str]:
        if self._tfds:
            names = self._tfds.class_names()
            if len(config.class_names or names) != len(names):
                raise UserError(f"{self._root} has {len(names)} classes. Check --class_names.")
            return config.class_names or names
        folder = self._root / [*spellings(config.train_split, self.splits), "."][0]
        names = config.class_names or [subfolder.name for subfolder in subfolders(folder)]
        if len(set(names)) < max(len(names), 2) or any(map(is_image, entries(folder))):
            raise UserError(
                f"data.conditional needs each image of {folder} in a subfolder for its class, and "
                "two or more different classes."
            )
        return names
