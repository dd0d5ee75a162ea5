"""Convert pydantic's models."""

from importlib import import_module
from typing import Any

from snapshot.values.converters import converter
from snapshot.values.records import record

pydantic = import_module("pydantic")


@converter(pydantic.BaseModel)
@converter(import_module("pydantic.v1" if pydantic.VERSION[0] != "1" else "pydantic").BaseModel)
def _model(model: Any) -> object:
    """Return the fields themselves. model_dump would leave out excluded ones, and apply serialisers."""
    computed = getattr(type(model), "model_computed_fields", {})
    return record(model, {**dict(iter(model)), **{name: getattr(model, name) for name in computed}})


@converter(pydantic.AnyUrl)
def _url(url: Any) -> object:
    return str(url)
