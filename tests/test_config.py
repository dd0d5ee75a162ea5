"""pyproject.toml as people type it."""

import pytest

from snapshot.errors import OptionError
from snapshot.project.config import Config, load_config
from snapshot.text import matches

USUAL = """\
[tool.snapshot]
dir = "tests/goldens"
fallback = { xpu = "cpu" }

[[tool.snapshot.tolerance]]
dtype = "bfloat16"
hardware = "cuda-*"
rtol = 2e-2
atol = 1

[[tool.snapshot.known]]
test = "*test_fft*"
reason = "schöner Tag"
"""
INLINE = """\
tool.snapshot.known = [{ reason = "sch\\u00f6ner Tag", test = '*test_fft*' }]
tool.snapshot.tolerance = [{ atol = 1.0, rtol = +0.020, "hardware" = "cuda-*", dtype = "bfloat16" }]
tool.snapshot.fallback.XPU = "CPU"
tool.snapshot.dir = 'tests\\goldens'
"""
RULE = "[[tool.snapshot.tolerance]]\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "pyproject.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path)

    return load


def test_the_usual_spelling(load, tmp_path):
    config = load(USUAL)
    (rule,), (known,) = config.rules, config.known
    assert (config.goldens, config.fallback) == (tmp_path / "tests/goldens", {"xpu": "cpu"})
    assert (rule.hardware, rule.option_set.dtype) == ("cuda-*", "bfloat16")
    assert rule.option_set.options.given() == {"rtol": 0.02, "atol": 1.0}
    assert (known.test, known.reason) == ("*test_fft*", "schöner Tag")


SPELLINGS = {
    "CRLF": USUAL.replace("\n", "\r\n"),
    "CR": USUAL.replace("\n", "\r"),
    "byte order mark": "\ufeff" + USUAL,
    "single quotes": USUAL.replace('"', "'"),
    "no spaces": USUAL.replace(" = ", "=").rstrip(),
    "tabs and comments": USUAL.replace(" = ", "\t=\t").replace("\n", "  # so\n\t"),
    "inline": INLINE,
    "hardware in capitals": USUAL.replace("cuda-*", " CUDA-* "),
    **{dtype: USUAL.replace("bfloat16", dtype) for dtype in ("bf16", "torch.bfloat16", "BFloat16", "jnp.bfloat16")},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_give_the_same_rules(load, spelling):
    assert load(SPELLINGS[spelling]) == load(USUAL)


def test_no_file_and_no_table_give_the_defaults(load, tmp_path):
    assert load_config(tmp_path) == load("") == load("[tool.other]\nrtol = 'x'") == Config(tmp_path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (RULE + 'rtol = "1e-3"', ["number 1", "rtol", "without quotes"]),
        (RULE + "rtol = 0,001", ["line 3", "rtol = 0,001"]),
        (RULE + "rtol = .001", ["line 3", "rtol = .001"]),
        (RULE + "exact = True", ["line 3", "exact = True"]),
        (RULE + "rtol =\xa00.1", ["line 3", "rtol =\\xa00.1"]),
        (RULE + "dtype = bfloat16", ["line 3", "dtype = bfloat16"]),
        (RULE + 'dtype = "bf16', ["not valid TOML"]),
        (RULE + "rtol = 1\n" + RULE + "rtol = -1", ["number 2", "rtol", "0 or more"]),
        (RULE + "atol = nan", ["atol", "finite"]),
        (RULE + "ulps = 1.5", ["ulps", "whole number"]),
        (RULE + "exact = true\natol = 1", ["exact", "atol"]),
        (RULE + "rtoll = 1", ["'rtoll'", "did you mean 'rtol'"]),
        (RULE + "RTOL = 1", ["'RTOL'", "did you mean 'rtol'"]),
        (RULE + 'dtype = "bfloat16"', ["sets nothing"]),
        (RULE + 'rtol = 1\ndtype = "bfloat61"', ["did you mean 'bfloat16'"]),
        (RULE + 'rtol = 1\ndtype = "float"', ["ambiguous"]),
        (RULE + 'rtol = 1\ndtype = "flaot*"', ["unknown dtype"]),
        (RULE + 'rtol = 1\ndtype = ["bf16", "fp16"]', ["dtype must be text"]),
        (RULE + 'rtol = 1\nsetup = "others"', ["did you mean 'other'"]),
        (RULE + 'rtol = 1\nhardware = "cuda-*, rocm-*"', ["hardware must be one id"]),
        (RULE + 'rtol = 1\nhardware = "cuda:0"', ["hardware must be one id"]),
        (RULE + 'exact = true\nhardware = "CUDA"', ['write "cuda-*"']),
        ("[tool.snapshot.tolerance]\nrtol = 1", ["[[tool.snapshot.tolerance]]"]),
        ("[[tool.snapshot.tolerances]]\nrtol = 1", ["did you mean 'tolerance'"]),
        ('[[tool.snapshot.known]]\ntest = "*"', ["give it reason"]),
        ("rtol = 1e-3", ["'rtol'", "[[tool.snapshot.tolerance]]"]),
        ("[tool.golden_snapshot]", ["call it [tool.snapshot]"]),
        ('borrow = "false"', ["borrow must be true or false"]),
        ('device = "cdua"', ["did you mean 'cuda'"]),
        ('preset = "pytorch"', ["preset", '"torch"']),
        ('fallback = "cpu"', ['{ xpu = "cpu" }']),
        ('fallback = { xpu = "cpus" }', ["did you mean 'cpu'"]),
        *((f'dir = "{folder}"', ["a folder of its own"]) for folder in ("", ".", "..", "goldens-pending/in")),
        *((f'dir = "{folder}"', ["dir must be a path"]) for folder in ("~/goldens", "a\\u0000", "my\\tests", "a ")),
    ],
)
def test_a_mistake_is_named(load, text, words):
    with pytest.raises(OptionError) as raised:
        load(f"[tool.snapshot]\n{text}")
    for word in ["pyproject.toml", *words]:
        assert word in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(load, encoding):
    with pytest.raises(OptionError, match="not in UTF-8"):
        load(USUAL, encoding)


def test_only_the_star_is_a_wildcard():
    assert matches("*::test_a[b-*]", "it.py::test_a[b-\n1]")
    assert matches("a?[!b]", "a?[!b]")
    assert not any(matches(pattern, "ab") for pattern in ("a?", "a[b]", "a.", "a", "AB"))
    assert not matches("*a" * 30 + "b", "a" * 400)  # would not end if it backtracked


def test_in_a_project(project):
    """Hardware ids ignore case, a checkout with CRLF line ends verifies, and a mistake gets no traceback."""
    project.test("def test_it(snapshot): snapshot.check([float(os.environ['X']), 'two\\r\\nlines'])")
    project.configure(RULE + 'hardware = "CUDA-SM90-*"\ndtype = "np.Float64"\natol = 0.5\n')
    project.update(X=1, hardware="Cuda-SM90-H100")
    for path in [project.root / "pyproject.toml", project.root / "goldens/test_it/cuda-sm90-h100.txt"]:
        path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    project.pytest(X=1.25, hardware="cuda-sm90-H100").expect(0)
    project.snapshot("verify").expect(0)
    project.configure(RULE + 'rtol = "1e-3"')
    project.pytest().expect(4, "rtol must be")
    project.snapshot("list").expect(2, "rtol must be")
