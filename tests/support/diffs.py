"""Stores written directly, and `snapshot diff` run on them in this process."""

import json
import os
from contextlib import chdir
from unittest import mock

from click.testing import CliRunner

from snapshot.cli.main import main
from snapshot.store.model import Place
from snapshot.store.pending import Pending, write_pending
from support.scratch import Result
from support.values import golden, save, value

CPU, H100, B200, A100 = "cpu-x86_64-avx2", "cuda-sm90-h100", "cuda-sm100-b200", "cuda-sm80-a100"

HOSTILE = [
    "<script>window.ran=1</script><img src=x onerror=window.ran=1>",
    "a|b \\| c \\\\| d",
    "`tick` ``` fence",
    "@name a@example.com #123 GH-123 :smile:",
    "[link](https://example.com) ![image](x) www.example.com",
    "**bold** _it_ ~~gone~~ $x$ &amp; `",
    "\x1b[31mred\x07\x9b\r\n# head \u202e \ud800 \0",
    '</code></pre></summary></details>" onfocus="window.ran=1 {{ 7*7 }}',
]


def record(project, hardware=CPU, file="test_it.py", /, **values):
    """Make a store hold these values, by name, and no others."""
    save(project.root / "goldens", [golden(obj, name) for name, obj in values.items()], Place(file, hardware))


def record_hostile(project, ending):
    """Each text as a test id, a name, a key, a text and a library version."""
    goldens = [
        golden({text: text + ending, f"{text}!": [len(ending), 1.5]}, text, f"test_it[{text}]", "", {text: ending})
        for text in HOSTILE
    ]
    save(project.root / "goldens", goldens, Place("test_@it`#1.py", CPU))


def leave_pending(project, name, obj, hardware=CPU, replaces=None):
    digest = None if replaces is None else value(replaces).digest
    left = Pending(Place("test_it.py", hardware), golden(obj, name), "test_it.py::test_it", digest)
    write_pending(project.root / "goldens-pending", [left])


def diff(project, *arguments, cwd=""):
    environment = project.environment(GIT_CEILING_DIRECTORIES=project.root.parent.parent)
    with chdir(project.root / cwd), mock.patch.dict(os.environ, environment, clear=True):
        done = CliRunner().invoke(main, ["diff", *map(str, arguments)], catch_exceptions=False)
    return Result(done.exit_code, done.output, "")


def records(project, *arguments, **options):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    output = diff(project, "--format=json", *arguments, **options).expect(0).stdout
    return json.loads(output, parse_constant=refuse)


def changes(project, *arguments, **options):
    return [(one["change"], one["name"], one["hardware"]) for one in records(project, *arguments, **options)]
