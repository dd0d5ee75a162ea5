from support.commands import command
from support.pending import leave
from support.values import golden, save


def test_only_what_is_selected_is_dropped_and_no_golden_changes(project):
    save(project.root / "goldens", [golden(1.0, "logits")])
    before = project.files()
    for hardware in ("cpu-arm64", "cuda-sm90-h100"):
        leave(project.root / "goldens-pending", "test_it", hardware=hardware, logits=2.0, hidden=3.0)

    command(project, "reject", "-k", "logits", "--hardware", "cuda-*").expect(0, "rejected 1 pending value")
    assert sorted((value.place.hardware, value.golden.key.name) for value in project.pending()) == [
        ("cpu-arm64", "hidden"),
        ("cpu-arm64", "logits"),
        ("cuda-sm90-h100", "hidden"),
    ]
    command(project, "reject", "-k", "absent").expect(2, "no pending value fits")
    command(project, "reject").expect(0, "rejected 3 pending values")
    command(project, "reject").expect(0, "nothing is pending")
    assert project.files() == before


def test_an_unreadable_file_goes_only_when_everything_is_rejected(project):
    leave(project.root / "goldens-pending", "test_it", out=1.0)
    damaged = leave(project.root / "goldens-pending", "test_other", out=1.0)
    damaged.write_bytes(b"damaged")
    command(project, "reject", "-k", "test_it").expect(2, "is damaged", "snapshot reject")
    assert damaged.exists()
    command(project, "reject").expect(0, "rejected 1 pending value and 1 unreadable file")
    assert project.pending() == []
