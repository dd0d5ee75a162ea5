"""Tolerances in words."""

from snapshot.compare.options import Options
from snapshot.compare.tolerance import Tolerance


def tolerance_text(tolerance: Tolerance) -> str:
    """Like: rtol=0.016 atol=1e-05 (pyproject.toml, rule 2)."""
    bounds = [f"{name}={bound:.3g}" for name in ("rtol", "atol") if (bound := getattr(tolerance, name))]
    if tolerance.ulps is not None:
        bounds.append(f"ulps={tolerance.ulps}")
    words = bounds or ["exact=True" if tolerance.exact else "a tolerance of 0"]
    if tolerance.outliers:
        words.append(f"outliers={tolerance.outliers}")
    return f"{' '.join(words)} ({tolerance.source})"


def options_text(options: Options) -> str:
    """As they are typed in a call."""
    return ", ".join(f"{name}={given!r}".removesuffix(".0") for name, given in options.given().items())
