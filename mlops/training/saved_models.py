"""A rehearsed model as one file, from which another rehearsal can continue. It is not signed and enters no registry."""

from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from mlops.modelling.model import Model
from mlops.modelling.recipe import Recipe, RecipeError
from mlops.training.protocol.plan import Parent, check_recipe

LARGEST_FILE = 16 * 2**20


class _File(Struct, forbid_unknown_fields=True):
    format: Literal["wardkey rehearsal 1"]
    recipe: Recipe
    lineage: Parent
    threshold: float | None
    weights: bytes  # safetensors


class SavedModel(NamedTuple):
    model: Model
    lineage: Parent
    threshold: float | None

    def dump(self) -> bytes:
        file = _File("wardkey rehearsal 1", self.model.recipe, self.lineage, self.threshold, self.model.dump())
        return msgspec.json.encode(file)


def read_saved_model(content: bytes) -> SavedModel:
    """Raises `DatasetError`."""
    if len(content) > LARGEST_FILE:
        raise RecipeError(f"a model file has at most {LARGEST_FILE >> 20} MiB")
    try:
        file = msgspec.json.decode(content, type=_File)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RecipeError(f"not a model that `wardkey train --save` wrote: {error}") from None
    check_recipe(file.recipe)
    return SavedModel(Model.load(file.recipe, file.weights), file.lineage, file.threshold)
