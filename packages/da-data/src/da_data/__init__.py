"""Image domains, seeded batches and whole-batch augmentation."""

from da_data.augment import Augmentation
from da_data.batches import Augment, Batches
from da_data.domain import MAX_CLASSES, Domain, Skipped
from da_data.draws import draw_shots, sample, shared_images
from da_data.errors import DataError
from da_data.feature_cache import FeatureCache
from da_data.files import iterate_images, may_be_a_picture
from da_data.joining import joined
from da_data.loading import Data, load_domain
from da_data.location import with_option
from da_data.names import class_key, match_classes, some
from da_data.pools import DiskPool, Pool, TensorPool, as_input
from da_data.reading import decode_all, fingerprinted, read_each, readable
from da_data.rows import read_as_written

__all__ = [
    "MAX_CLASSES",
    "Augment",
    "Augmentation",
    "Batches",
    "Data",
    "DataError",
    "DiskPool",
    "Domain",
    "FeatureCache",
    "Pool",
    "Skipped",
    "TensorPool",
    "as_input",
    "class_key",
    "decode_all",
    "draw_shots",
    "fingerprinted",
    "iterate_images",
    "joined",
    "load_domain",
    "match_classes",
    "may_be_a_picture",
    "read_as_written",
    "read_each",
    "readable",
    "sample",
    "shared_images",
    "some",
    "with_option",
]
