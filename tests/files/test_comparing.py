"""Two files get the same verdict from `check_file`, from `import` and from `diff A B`."""

import numpy as np
import pytest

from snapshot.commands.diff.files import file_findings
from snapshot.compare.options import OPTION_NAMES
from snapshot.errors import OptionError
from snapshot.files.formats import read_file
from support.optional import require

ROWS = "t,e\n1.0,2.500000\n"
# The name of a file, the golden, the actual, the options, and whether it passes.
CASES = [
    ("out.dat", "# t energy\n1.0 2.500000\n", "# t energy\n1.0 2.500001\n", {}, True),
    ("out.dat", "# t energy\n1.0 2.500000\n", "# t energy\n1.0 2.510000\n", {}, False),
    ("out.dat", "1.0 2.500000\n", "1.0 2.500001\n", {"numbers": False}, False),
    ("out.dat", "", " \n\n", {}, True),
    ("out.dat", "", "0.0", {}, False),
    ("log", "Title\nE = 0.4200000D+01\n", "Title\r\nE =  0.4200001D+01\r\n", {}, True),
    ("a.txt", "2.500000", "2.500001", {}, False),
    ("a.txt", "2.500000", "2.500001", {"rtol": 1e-3}, True),
    ("a.txt", "2.5 ", "2.50", {"exact": True}, False),
    *(
        ("a.csv", text, text.replace("2.500000", now), {}, now == "2.500001")
        for text in ("Run 1\n" + ROWS, "# note\n" + ROWS, ROWS.replace("\n1", "\ns,eV\n1"), ROWS + ",\n2.0,3.0\n")
        for now in ("2.500001", "2.510000")
    ),
    ("a.csv", ROWS, ROWS.replace("00\n", "01\n"), {}, False),
    ("a.csv", ROWS, ROWS.replace("00\n", "01\n"), {"numbers": True}, True),
    ("a.csv", "Monday,\n" + ROWS, "Friday,\n" + ROWS, {"ignore_lines": ["day"]}, True),
    ("a.csv", "x\n1\n\n2\n", "x\n1\n2\n", {}, False),
    ("a.csv", "x\n1.5\n\n", "x\n1.5\n", {}, False),
    ("a.csv", 'zip\n"02134"\n', 'zip\n"2134"\n', {}, False),
    ("a.csv", "zip,x\n00501,1.5\n00502,1\n", "zip,x\n501,1.5\n00502,1\n", {"atol": 1}, False),
    ("a.csv", f"id,x\n{2**53 + 1},1\n,2\n", f"id,x\n{2**53 + 3},1\n,2\n", {}, False),
    ("a.csv", "x\n0\n0\n", "x\n0\n1e-17\n", {"atol": 1e-6}, True),
    ("a.csv", "x\n0\n0\n", "x\n0\n1e-17\n", {}, False),
    ("a.json", '{"x": [0, 1e-17], "y": 1}', '{"x": [0, 0], "y": 1.0}', {"atol": 1e-6}, True),
    ("a.json", f"[{2**53 + 1}]", f"[{2**53}.0]", {}, False),
    ("a.json", '{"x": 1.5, "took": 3}', '{"x": 1.5, "took": 4}', {"ignore": ["took"]}, True),
    ("a.json", '{"x": 1.5, "y": 1.5}', '{"x": 1.6, "y": 1.5}', {"tolerances": {"x": {"atol": 0.2}}}, True),
    ("a.json", '{"x": 1.5, "y": 1.5}', '{"x": 1.5, "y": 1.6}', {"tolerances": {"x": {"atol": 0.2}}}, False),
    ("a.json", '{"n": ["a", "b"], "x": [1, 2]}', '{"n": ["a", "b"], "x": [2, 1]}', {"up_to": "row_order"}, False),
    ("a.tsv", "Run 1\nu\tv\n2.5\t\n", "Run 1\nu\tv\n\t2.5\n", {}, False),
    ("a.tsv", "n\tx\na\t1.5\nb\t2.5\n", "n\tx\nb\t2.5\na\t1.5\n", {"up_to": "row_order"}, True),
    ("a.tsv", "n\tx\na\t1.5\nb\t2.5\n", "n\tx\nb\t1.5\na\t2.5\n", {"up_to": "row_order"}, False),
]


@pytest.mark.parametrize(("name", "golden", "actual", "options", "is_passed"), CASES)
def test_diff(tmp_path, name, golden, actual, options, is_passed):
    for side, text in (("a", golden), ("b", actual)):
        (tmp_path / f"{side}_{name}").write_bytes(text.encode())
    findings = file_findings(tmp_path / f"a_{name}", tmp_path / f"b_{name}", options, None)
    assert all(change.passed for change, _ in findings) == is_passed


def test_check_file_and_import(project):
    project.test(
        "\n".join(
            f"def test_{at}(snapshot): snapshot.check_file('out/{at}_{name}', **{options!r})"
            for at, (name, _, _, options, _) in enumerate(CASES)
        )
    )
    for at, (name, golden, *_) in enumerate(CASES):
        project.write(f"out/{at}_{name}", golden)
        project.write(f"test_it/test_{at}.{name.rpartition('.')[2]}", golden)
    project.snapshot("import", "test_it").expect(0, f"{len(CASES)} added")
    project.pytest().expect(0)
    for at, (name, _, actual, *_) in enumerate(CASES):
        project.write(f"out/{at}_{name}", actual)
    output = project.pytest("-rp").expect(1).output
    assert [f"PASSED test_it.py::test_{at}\n" in output for at in range(len(CASES))] == [case[-1] for case in CASES]


def test_diff_has_a_flag_for_each_option(project):
    shown = project.snapshot("diff", "--help").expect(0).output
    assert [name for name in OPTION_NAMES if f"--{name.replace('_', '-')} " not in shown] == ["sketch"]
    project.write("a.log", "Monday\n1.5 2.5 3.5")
    project.write("b.log", "Friday\n1.5 2.6 3.5")
    files = "diff", "a.log", "b.log", "--exit-code", "--ignore-lines", "day"
    project.snapshot(*files).expect(1, "+ 2: 1.5 2.6 3.5")
    project.snapshot(*files, "--outliers", "1").expect(0)
    project.snapshot(*files, "--tolerances", '{"*": {"atol": 0.2}}').expect(0)
    project.snapshot(*files, "--tolerances", "x").expect(2, "--tolerances")
    project.snapshot("diff", "--no-numbers").expect(2, "--numbers goes with two files")


def test_a_review_shows_the_lines_that_moved_and_not_the_noise(project):
    project.test("def test_it(snapshot): snapshot.check_file('run.log', ignore_lines=['^Date', '^took'])")
    lines = "Date: {}\n" + "".join(f"{step} 1.2{step:02}0{{last}}\n" for step in range(40)) + "E = {}\n"
    project.write("run.log", lines.format("Monday", "-76.40123", last=1))
    project.update()
    project.write("run.log", lines.format("Friday", "-76.50123", last=2))
    project.pytest().expect(1, "+ 42: E = -76.50123")
    for form in ("text", "markdown", "html"):
        shown = project.snapshot("diff", "--pending", "--format", form, "--output", "-").expect(0, "42: E = -76.50123")
        assert "1.20302" not in shown.output
        assert "Friday" not in shown.output


def test_a_text_in_a_trace_and_under_calibration(project):
    project.test("""
        def test_trace(snapshot):
            def run():
                notes = np.array([f"E {open('e').read()}"])
                assert snapshot.tap({"x": np.ones(2), "notes": notes}, "step")["notes"][0].startswith("E 1.0000")
            snapshot.trace(run, numbers=True)
        def test_file(snapshot): snapshot.check_file("e")
    """)
    project.write("e", "1.00001")
    project.update()
    project.write("e", "1.00002")
    project.pytest().expect(0)
    assert "Traceback" not in project.snapshot("calibrate").output
    project.write("e", "1.00005")
    project.pytest().expect(1, "2 failed", "1.00005")


@pytest.mark.parametrize(
    ("golden", "actual", "cause"),
    [
        (ROWS, "Run 1\n" + ROWS, "is read as text if it has a title"),
        ("1.5,2\n", "1.5,(2)\n", "is read as text if"),
        (ROWS + "2.0,-3.5\n", ROWS + "2.0,(3.5)\n", 'with the cell "(3.5)"'),
        ("zip\n00501\n", "zip\n501\n", 'with the cell "00501"'),
    ],
)
def test_a_table_that_reads_differently_says_why(tmp_path, golden, actual, cause):
    (tmp_path / "a.csv").write_text(golden)
    (tmp_path / "b.csv").write_text(actual)
    ((_, finding),) = file_findings(tmp_path / "a.csv", tmp_path / "b.csv", {}, None)
    assert cause in finding.headline


def test_the_texts_of_a_parquet_file_are_exact(tmp_path):
    require("pyarrow")
    import pyarrow as pa
    import pyarrow.parquet as pq

    for name, paper in (("a", "2401.12345"), ("b", "2401.12346")):
        pq.write_table(pa.table({"paper": [paper]}), tmp_path / f"{name}.parquet")
    ((change, _),) = file_findings(tmp_path / "a.parquet", tmp_path / "b.parquet", {}, None)
    assert not change.passed


def test_yaml_with_a_document_for_each_step(tmp_path):
    require("ruamel.yaml")
    (tmp_path / "a.yaml").write_text("---\nenergy: 1.5\n...\n---\nenergy: 2.5\n...\n")
    assert read_file(tmp_path / "a.yaml") == [{"energy": 1.5}, {"energy": 2.5}]


@pytest.mark.parametrize("key", ["{}", "<{}>[0]"])
def test_two_dumps_with_other_names_and_padding(tmp_path, key):
    def passes(*rename, **options):
        findings = file_findings(tmp_path / "a.npz", tmp_path / "b.npz", {"rename": rename, **options}, None)
        return all(change.passed for change, _ in findings)

    rows, mask, blocks = np.arange(6).reshape(3, 2) / 7, tmp_path / "mask.npy", ("blocks.*", "h.*")
    padded = np.where([[True], [True], [False]], rows, 9.5)
    np.savez(tmp_path / "a.npz", **{key.format("h.0"): rows, key.format("h.1"): -rows, "logits": rows})
    np.savez(tmp_path / "b.npz", **{key.format("blocks.0"): padded, key.format("blocks.1"): -rows, "logits": rows})
    np.save(mask, [1, 1, 0])
    assert passes(blocks, where=mask)
    assert not passes(blocks)
    assert not passes(where=mask)
    assert not passes(("blocks.0", "h.1"), ("blocks.1", "h.0"), where=mask)
    assert not passes(("blocks.0", "h.0"), where=mask)
    with pytest.raises(OptionError, match="matches no key"):
        passes(blocks[::-1])
    with pytest.raises(OptionError, match="maps both"):
        passes(("blocks.*", "h"))
    np.save(mask, [0, 1, 1])
    assert not passes(blocks, where=mask)


def test_diff_suggests_no_command_that_would_fail_or_see_nothing(project):
    project.write("a.json", '{"x": [1.5, 2.5]}')
    project.write("b.json", '{"y": [1.5, 2.75]}')
    renamed = project.snapshot("diff", "a.json", "b.json", "--rename", "y", "x").expect(0, "2.75")
    project.write("a.log", "1.00001E+20 2.5")
    project.write("b.log", "1.00002E+20 2.6")
    assert "--atol" not in renamed.output + project.snapshot("diff", "a.log", "b.log").expect(0, "2.6").output
