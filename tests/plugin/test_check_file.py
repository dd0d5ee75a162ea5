# The control is in this test: swapped columns fail.
def test_what_another_program_wrote_is_checked_and_a_bad_file_fails(project):
    project.test("""
        def test_it(snapshot):
            try:
                snapshot.check_file("out.csv", name="table", atol=0.01)
            except Exception:
                pass
    """)
    project.write("out.csv", "x,y\n0.5,1.5\n2.5,3.5\n")
    project.update()
    (project.root / "out.csv").write_bytes(b"\xef\xbb\xbfx;y\r\n0.5;1.505\r\n2.5;3.5\r\n\r\n")
    project.pytest().expect(0)
    project.write("out.csv", "y,x\n0.5,1.5\n2.5,3.5\n")
    project.pytest().expect(1, "differs from its golden")
    (project.root / "out.csv").unlink()
    project.pytest().expect(1, "was refused", "out.csv")
