"""Users' own systems, from a file or a module that the user names. No config, model or record ever names one."""

import importlib
import importlib.util
import inspect
import os
import sys
import traceback
import zlib
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote, unquote_to_bytes

from hcaloc_py.errors import HcalocError
from hcaloc_py.systems.base import System, register, system_named

_URI = "file://"


def plugin_file(name: str) -> Path | None:
    """None for a module."""
    if name.startswith(_URI):
        return Path(os.fsdecode(unquote_to_bytes(name.removeprefix(_URI))))
    return Path(name).resolve() if name.endswith(".py") or os.sep in name else None


def load_plugin(name: str) -> str:
    """Run it, and register each named System in it. Returns a name that means the same in any folder or shell."""
    path = plugin_file(name)
    if path and not (path.is_file() and path.suffix == ".py"):
        raise HcalocError(f"--plugin {path}: there is no such .py file. Check the path.")
    try:
        module = _run(path) if path else importlib.import_module(unquote(name))
    except Exception as error:  # the user's code may raise anything
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path or name}{f', line {lines[-1]}' if lines else ''}"
        raise HcalocError(f"--plugin {where}: {type(error).__name__}: {error}") from error
    classes = (each for each in vars(module).values() if isinstance(each, type) and issubclass(each, System))
    if not [register(each) for each in classes if "name" in vars(each) and not _is_built_in(each)]:
        raise HcalocError(f"--plugin {path or name} holds no subclass of api.System with a `name`. See docs/python.md.")
    return path.as_uri() if path else name


def _run(path: Path) -> ModuleType:
    """Once. As a script can, it may import the modules beside it."""
    name = f"hcaloc_plugin_{zlib.crc32(bytes(path)):08x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        sys.path.append(str(path.parent))
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _is_built_in(system: type) -> bool:
    return system.__module__.partition(".")[0] == "hcaloc_py"


def code_settings(system: str) -> dict[str, list[int]]:
    """The checksums of the files that define a user's system, so that an edit outdates its model and its estimates."""
    own = [each for each in system_named(system).__mro__ if issubclass(each, System) and not _is_built_in(each)]
    return {"code": [zlib.crc32(Path(inspect.getfile(each)).read_bytes()) for each in own]} if own else {}
