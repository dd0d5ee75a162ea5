"""A store is the same whatever the locale of the process that reads or writes it."""

import pytest

from support.scratch import Scratch

FILE = "größe/test_ü.py"
C = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
# In an ASCII locale, pytest itself cannot put such a file name in its cache.
NO_CACHE = "-p", "no:cacheprovider"
LOCALES = {
    "ASCII": C,
    "UTF-8 mode": {**C, "PYTHONUTF8": 1},
    "coerced": {**C, "LC_ALL": "", "LC_CTYPE": "C", "PYTHONCOERCECLOCALE": 1},
}


@pytest.fixture
def project(project):
    project.test("def test_it(snapshot): snapshot.check({'ключ': 'schön' + os.environ['N']}, name='名')", FILE)
    project.update(N=1)
    return project


@pytest.mark.parametrize("locale", LOCALES)
def test_non_ascii_names_are_read(project, locale):
    Scratch(project.root).pytest(*NO_CACHE, N=1, **LOCALES[locale]).expect(0, "1 passed")


def test_an_ascii_locale_writes_the_same_files(project):
    before = project.files()
    project.update(N=2)
    Scratch(project.root).update(*NO_CACHE, N=1, **C)
    assert project.files() == before
