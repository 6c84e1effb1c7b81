"""Configs that an earlier hcaloc wrote into models, data directories and experiments, in today's terms."""

from pathlib import Path
from typing import Any, get_args

from pydantic_core import to_jsonable_python

from hcaloc_py.config.load import validate
from hcaloc_py.config.model_files import Document
from hcaloc_py.config.schema import Config
from hcaloc_py.config.section import Section
from hcaloc_py.config.uncertainty import Uncertainty


def stored_config(document: Document, origin: Path) -> Config:
    """The value of the key `config` in a stored file."""
    return validate(migrated(document), origin, "config.")


def migrated(document: Document) -> Document:
    """With its keys under today's names. Only stored files are migrated: a config of the user's is refused."""
    match document:
        case {"uncertainty": dict() as spreads}:  # a spread that it predates was zero when it was made
            document = document | {"uncertainty": Uncertainty().model_dump() | spreads}
    match document:
        case {"paper": {"network": {"flip_signs": augmented, **others}} as paper}:
            return document | {"paper": paper | {"network": others | {"shuffle_eigenvectors": augmented}}}
    return document


def with_added_keys(stored: Any, current: Any, section: type[Section] = Config) -> Any:
    """`stored`, with the default of each config key that `current` has and it lacks."""
    if isinstance(stored, list) and isinstance(current, list) and len(stored) == len(current):
        return [with_added_keys(*pair, section) for pair in zip(stored, current)]
    if not (isinstance(stored, dict) and isinstance(current, dict)):
        return stored
    filled = dict(stored)
    for name, value in current.items():
        field = section.model_fields.get(name)
        if name not in stored and field and not field.is_required():
            default = to_jsonable_python(field.get_default(call_default_factory=True))
            # A stamp may record only some keys of a section.
            partial = isinstance(default, dict) and isinstance(value, dict)
            filled[name] = {key: default.get(key) for key in value} if partial else default
        # A stamp may also hold a whole config under a name of its own, as it does a condition's.
        if name in filled and (inner := _section_in(field.annotation) if field else section):
            filled[name] = with_added_keys(filled[name], value, inner)
    return filled


def _section_in(annotation: Any) -> type[Section] | None:
    if arguments := get_args(annotation):
        return next(filter(None, map(_section_in, arguments)), None)
    return annotation if isinstance(annotation, type) and issubclass(annotation, Section) else None
