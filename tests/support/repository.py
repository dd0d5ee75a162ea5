"""A scratch project under git."""

from support.optional import require_program


def start(project, cwd="", lfs=False):
    require_program("git")
    project.git("init", "-q", "-b", "main", cwd=cwd).expect(0)
    if lfs:
        require_program("git-lfs")
        project.git("lfs", "install", "--local", cwd=cwd).expect(0)
        project.git("lfs", "track", "*.h5", cwd=cwd).expect(0)
    return project


def commit(project, message="Change goldens"):
    """Commit everything, and give the commit's id."""
    project.git("add", "-A", ":/").expect(0)
    project.git("commit", "-q", "--allow-empty", "-m", message).expect(0)
    return project.git("rev-parse", "HEAD").stdout.strip()
