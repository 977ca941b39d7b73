"""A model, and its file."""

import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO, ClassVar, get_args

import numpy as np

from fedpca.model.components import Components
from fedpca.model.rows import Projection
from fedpca.readers.dataset import Dataset
from fedpca.readers.sources import ReadOptions, open_dataset
from fedpca_common.arrays import Array, pack_json, take, unpack_json, unpack_names
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.options import split_options
from fedpca_common.protocol.plan import Transform
from fedpca_common.steps.features import unpack_levels
from fedpca_common.storage.files import check_format

FORMAT = 1

_EXTRA = "extra_"


class _NewRows(ReadOptions):
    """Nothing of them leaves, so no level is too rare."""

    least_common: ClassVar[int] = 1


class Model(Components):
    """The components of a study, which can be saved, and can score new rows."""

    def transform(self, data: object, **options: Any) -> Array:
        """The scores of new rows, of shape (rows, components).

        `data` is anything that `simulate` takes for a site. Its features are matched by name, and
        others are ignored. The study's transform is applied first.
        """
        (reading,) = split_options(options, ReadOptions)
        return self.project(open_dataset(data, self.reading(reading)))

    def log_likelihood(self, data: object, **options: Any) -> Array:
        """The log-density of each row's observed cells, once scaled, by probabilistic PCA."""
        (reading,) = split_options(options, ReadOptions)
        if not self.orthogonal:
            raise InputError("Sparse and non-negative components give no likelihood.")
        if (prior := self.prior) is None:
            raise InputError("This model holds no variances.", "Fit it again with this release.")
        return self.projection(open_dataset(data, self.reading(reading))).log_likelihood(prior)

    def project(self, dataset: Dataset) -> Array:
        return self.projection(dataset).scores

    def projection(self, dataset: Dataset) -> Projection:
        if dataset.kind != self.kind:
            raise InputError(
                f"The model is for {self.kind} data, and {dataset.source} is of another kind.",
                "Pass data like that of the study.",
            )
        with dataset.stamps.unchanged():
            found: Projection = import_module(f"fedpca.model.{self.kind}").project(self, dataset)
        return found

    def reading(self, options: ReadOptions) -> ReadOptions:
        """New rows have the model's categorical columns read as such, whatever they hold."""
        levels = unpack_levels(self.extras)
        return _NewRows(**vars(replace(options, categorical=list(levels)))) if levels else options

    def __repr__(self) -> str:
        features, k = self.components.shape
        return f"<Model of {self.kind} data: {features:,} features, K = {k}>"

    def write(self, file: BinaryIO) -> None:
        arrays: dict[str, Any] = {
            "format": np.array(FORMAT),
            "kind": pack_json(self.kind),
            "features": pack_json(self.features),
            "transform": pack_json(self.preprocessing),
            "named": np.array(self.named, np.uint8),
            "components": self.components,
            "center": self.center,
            "weight": self.weight,
            **{_EXTRA + name: array for name, array in self.extras.items()},
        }
        np.savez(file, allow_pickle=False, **arrays)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model.npz, or the result folder that holds one."""
    file = Path(path, "model.npz") if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"{file} is missing.", "Pass a result folder, or its model.npz.")
    with file.open("rb") as stream:
        try:
            with np.lib.npyio.NpzFile(stream, allow_pickle=False) as stored:
                check_format(int(take(stored, "format", "i")), FORMAT, str(file))
                return _model(dict(stored))
        except InputError:
            raise
        # The ways in which zipfile and NumPy reject a damaged archive.
        except (
            ProtocolError,
            zipfile.BadZipFile,
            ValueError,
            EOFError,
            OSError,
            AttributeError,
            RuntimeError,
            MemoryError,
            SyntaxError,
            TokenError,
            zlib.error,
        ) as error:
            raise InputError(
                f"{file} is not a fedpca model, or is damaged.", "Pass the model.npz of a result."
            ) from error


def _model(arrays: Mapping[str, Array]) -> Model:
    features = unpack_names(take(arrays, "features", "u", None))
    preprocessing = unpack_json(take(arrays, "transform", "u", None))
    if preprocessing not in get_args(Transform):
        raise ProtocolError("The model names an unknown transform.")
    k = take(arrays, "components", "f", len(features), None).shape[1]
    if _EXTRA + "variances" in arrays:
        take(arrays, _EXTRA + "variances", "f", k)
        take(arrays, _EXTRA + "noise_variance", "f")
    if _EXTRA + "distances" in arrays:
        take(arrays, _EXTRA + "distances", "f", 2)
    return Model(
        str(unpack_json(take(arrays, "kind", "u", None))),
        features,
        bool(take(arrays, "named", "u")),
        take(arrays, "components", "f", len(features), None),
        take(arrays, "center", "f", len(features)),
        take(arrays, "weight", "f", len(features)),
        {name.removeprefix(_EXTRA): a for name, a in arrays.items() if name.startswith(_EXTRA)},
        preprocessing,
    )
