"""What a pending file remembers of the code that made its values."""

from snapshot.store.pending import Code, Commit

__all__ = ["Code", "Commit"]
