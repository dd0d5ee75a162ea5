"""`snapshot.load`, which returns a golden outside a test."""

from os import PathLike
from pathlib import Path
from typing import Any, cast

from snapshot.errors import OptionError
from snapshot.files.plain import plain
from snapshot.git.repository import ProjectAtCommit
from snapshot.hardware.devices import Device
from snapshot.hardware.ids import parse_id
from snapshot.project.config import Config, load_config
from snapshot.project.node_ids import axis_value, filed_ids, is_under, parameter_words, paths_meant, split_node
from snapshot.project.project import Project
from snapshot.project.roots import find_root
from snapshot.store.listing import title
from snapshot.store.model import Key, Place
from snapshot.text import listed
from snapshot.values.dtypes import dtype_name
from snapshot.values.sketches import require_elements
from snapshot.values.tree import nodes_of


def load(
    test: str,
    name: str | None = None,
    *,
    dtype: object = None,
    hardware: str | None = None,
    rev: str | None = None,
    root: str | PathLike[str] | None = None,
) -> Any:
    """Return a golden as Python and numpy values. `test` is a node id, like tests/test_model.py::test_layer.

    `name` and `dtype` choose among the test's goldens. The lookup is that of a run on `hardware`, or on this machine.
    `rev` is a git revision, and `root` a folder of the project, by default the current one.

    A column may lose details of its type, such as its unused categories, and an image its profile.
    """
    config = load_config(find_root(Path(root or ".").resolve()))
    with Project(config) if rev is None else ProjectAtCommit(config, rev) as project:
        given, node = split_node(test)
        files = paths_meant(given, config.root)
        tried = [files[config.root]] if root and config.root in files else files.values()
        if not (file := next(filter(project.recorded_hardware, tried), None)):
            raise OptionError(f"{given} has no goldens in {config.root}; give a node id like tests/test_a.py::test_b")
        key, device = _key(project, file, node, name, "" if dtype is None else dtype_name(dtype))
        place = Place(file, running_hardware(config, device) if hardware is None else parse_id(hardware))
        if not (store := project.find(place, key)):
            owners = ", ".join(project.owners(file, key))
            raise OptionError(f"{title(key)} has no golden for {place.hardware}; give as hardware one of {owners}")
        require_elements(value := store.golden(key).value)
        return plain(nodes_of(value.leaves)[""])


def running_hardware(config: Config, device: Device | None = None) -> str:
    """Return the id that a test would run under here. For a device that this machine lacks, it is the backend's."""
    machine = config.machine()
    return machine.id_for(device) or cast(Device, machine.device(device)).kind


def _key(project: Project, file: str, node: str, name: str | None, dtype: str) -> tuple[Key, Device | None]:
    """Return the one key that fits, and the device that the node id names, if it names one."""
    dtypes: dict[Key, set[str]] = {}  # As `snapshot list` shows them.
    for hardware in project.recorded_hardware(file):
        with project.open(Place(file, hardware)) as store:
            for key in store.keys():  # noqa: SIM118
                dtypes.setdefault(key, set()).add(key.dtype or (store.golden(key).dtype if dtype else ""))
    of_test, device = [key for key in dtypes if not node or is_under(key.test, node)], None
    for reading in filed_ids(node):
        if found := [key for key in dtypes if key.test == reading.test and reading.dtype in (None, key.dtype)]:
            named = (axis_value("device", parameter_words(node)[at]) for at in reading.left_out)
            of_test, device = found, next((one for one in named if isinstance(one, Device)), None)
            break
    fitting = [key for key in of_test if name in (None, key.name) and (not dtype or dtype in dtypes[key])]
    if len(fitting) == 1:
        return fitting[0], device
    problem = "several goldens fit; give the test, name and dtype of one" if fitting else f"no golden fits; {file} has"
    raise OptionError("\n".join([f"{problem}:", *listed([f"  {title(key)}" for key in fitting or of_test or dtypes])]))
