import numpy as np

H100 = "cuda-sm90-h100"


def test_a_file_becomes_the_golden_of_its_check(project):
    project.test("""
        def test_it(snapshot):
            snapshot.check(np.float32([1, float(os.environ.get("SECOND", 2.5))]), name="out", dtype="float16")
    """)
    project.write("ref.json", "[1, 2.5]")
    shown = project.snapshot("import", "ref.json", "test_it.py::test_it", SECOND=9)
    shown.expect(0, "1 added", "ref.json: test_it.py::test_it will fail")
    project.pytest().expect(0)
    assert "imported" in project.snapshot("show", "test_it").stdout
    project.snapshot("verify").expect(0)
    before = project.files()
    np.save(project.root / "other.npy", [1, 3.1])
    project.snapshot("import", "other.npy", "test_it.py::test_it").expect(1, "import with --force")
    assert project.files() == before
    project.snapshot("import", "other.npy", "test_it.py::test_it", "--force").expect(0, "1 changed")
    project.pytest(SECOND=3.1).expect(0)


def test_hardware_that_is_absent(project):
    project.test("""
        @pytest.mark.skipif("SNAPSHOT_HARDWARE" not in os.environ, reason="It needs a GPU.")
        @pytest.mark.parametrize("dtype", ["float16", "float32"])
        def test_it(snapshot, dtype):
            snapshot.check(np.array([0.1, 2], dtype), name="out", device="cuda")
    """)
    project.write("ref.csv", "0.1\n2\n")
    given = "import", "ref.csv", "test_it.py::test_it", "--hardware", H100
    project.snapshot(*given).expect(2, "give --dtype, or name one of test_it[float16], test_it[float32]")
    project.snapshot(*given, "--dtype=half", "--name=out").expect(0, f"on {H100}", "checked nothing here")
    project.pytest("-k", "float16", hardware=H100).expect(0, "1 passed")
    project.write("ref.csv", "0.5\n2\n")
    other = project.snapshot(*given[:-1], "cuda-sm80-a100", "--dtype=half", "--name=out").expect(0, "1 added")
    assert "stale" not in other.output


def test_refusals_write_nothing(project):
    project.test("def test_it(snapshot): snapshot.check(1.0, name='a'); snapshot.check(2.0, dtype='bf16')")
    project.write("ref.json", "1.0")
    project.write("cut.npy", "")
    project.snapshot("import", "cut.npy", "test_it.py::test_it", "--name=a").expect(2, "cannot read cut.npy")
    project.snapshot("import", "ref.json").expect(2, "name the test")
    project.snapshot("import", "ref.json", "test_no.py::test_it").expect(2, "the project has no test_no.py")
    project.snapshot("import", "ref.json", "test_it.py::test_no").expect(2, "the file has test_it")
    shown = project.snapshot("import", "ref.json", "test_it.py::test_it", "--name=b")
    shown.expect(2, "has no such check", "--name 'a'", "--name '#1' --dtype bfloat16")
    assert project.files() == {}


def test_a_folder_of_references(project):
    project.test("""
        @pytest.mark.parametrize("n", [1.5, "a b"])
        def test_num(snapshot, n): snapshot.check({"x": np.float32([1, 2])})
        def test_two(snapshot): snapshot.check({"word": "a"}); snapshot.check({"x": np.ones(2)})
        def test_base(snapshot): snapshot.check("text", name="story")
        def test_alike(snapshot): snapshot.check(1.0); snapshot.check(1.0)
        def test_old(): pass
        class TestA:
            def test_in(self, snapshot): snapshot.check([3, 4])
        @pytest.mark.parametrize("n", [0.5])
        def test_array(snapshot, n): snapshot.check(np.float32([[1], [2]]))
    """, "tests/test_it.py")  # fmt: skip
    project.test("def test_two(snapshot): snapshot.check(7)", "tests/test_other.py")
    files = {
        **{f"test_it/test_num_{n}_.csv": ",x\n0,1\n1,2\n" for n in ("1_5", "a_b")},
        "test_it/test_two.yml": "word: a",
        "test_it/story.md": "text",
        "test_it/TestA_test_in.yml": "[3, 4]",
        "reference/test_array_0.5.txt": "1\n2\n",
        "test_other/test_two.yml": "7",
        **dict.fromkeys(["test_it/test_alike.yml", "test_it/test_old.yml", "test_it/test_gone.yml"], "1.0"),
    }
    for name, text in files.items():
        project.write(f"tests/{name}", text)
    np.savez(project.root / "tests/test_it/test_two.npz", x=np.ones(2))
    shown = project.snapshot("import", "tests").expect(
        0, "8 added", "2 files left over", "has their name: tests/test_it/test_gone.yml"
    )
    shown.expect(0, *(f"test_{name}.yml: its folder and name lead to no" for name in ("alike", "old")))
    assert "will fail" not in shown.output
    project.pytest().expect(1, "1 failed, 8 passed", "test_alike")


def test_a_file_of_another_form_is_refused_even_with_force(project):
    project.test("def test_it(snapshot): snapshot.check([1, 2])")
    project.write("test_it/test_it.yml", "[1]")
    project.snapshot("import", "test_it").expect(2, "the test checks int64 (2,), and the file has the shape (1,)")
    assert project.files() == {}
    project.update()
    before = project.files()
    for text in ("[1]", '{"a": 1, "b": 2}', "[1.5, 2]"):
        project.write("ref.json", text)
        project.snapshot("import", "ref.json", "test_it.py::test_it", "--force").expect(2, "ref.json does not fit")
    assert project.files() == before


def test_a_failure_says_how_to_import_what_could_not_be_fitted(project):
    project.test("""
        @pytest.mark.skipif("SNAPSHOT_HARDWARE" not in os.environ, reason="It needs a GPU.")
        def test_it(snapshot):
            snapshot.check(np.float32([0.5]), name="plain")
            snapshot.check(np.float16([0.5]), name="half", dtype="float16")
    """)
    project.write("ref.json", "[0.5]")
    given = "import", "ref.json", "test_it.py::test_it", "--name"
    for name in ("plain", "half"):
        project.snapshot(*given, name, "--hardware", H100).expect(0)
    failure = project.pytest(hardware=H100).expect(1, "the golden was imported from ref.json")
    for options in (["plain", "--force"], ["half", "--dtype", "float16"]):
        failure.expect(1, " ".join(["snapshot", *given, *options]))
        project.snapshot(*given, *options, hardware=H100).expect(0)
    prune = "prune", "--yes", "--hardware", H100, "test_it.py::test_it"  # The first import of half is left over.
    project.pytest(hardware=H100).expect(1, " ".join(["snapshot", *prune]))
    project.snapshot(*prune, hardware=H100).expect(0, "deleted 1 unused golden")
    project.pytest(hardware=H100).expect(0)


def test_a_list_of_integers_and_floats_keeps_the_types_of_its_check(project):
    project.test("def test_it(snapshot): snapshot.check([[1, 2.5], [3, 4.0]])")
    project.write("ref.json", "[[1, 2.5], [3, 4]]")
    project.snapshot("import", "ref.json", "test_it.py::test_it").expect(0, "1 added")
    project.pytest().expect(0)


def test_a_reference_that_will_fail_comes_with_the_rule_that_passes(project):
    project.test("""
        @pytest.mark.parametrize("n", ['a"b'])
        def test_it(snapshot, n): snapshot.check({"x": [1.0001, 2.0], "y": 3.001}, name="out")
        def test_own(snapshot): snapshot.check(2.5, name="own", rtol=1e-6)
    """)
    project.write("test_it/out.json.ref", '{"x": [1.0, 2.0], "y": 3.0}')
    project.write("test_it/own.json", "2.4")
    project.write("test_it/mesh.dat", "1 2")
    shown = project.snapshot("import", "test_it").expect(0, "by up to 0.0001", "with rtol=0.042 in place of its")
    assert "left over" not in shown.output
    project.pytest().expect(1, "2 failed")
    rule = shown.output[shown.output.index("[[tool") :].splitlines()[:4]
    project.write("pyproject.toml", "\n".join(map(str.strip, rule)))
    project.pytest().expect(1, "1 failed, 1 passed")
