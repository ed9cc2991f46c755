"""A table of numerical checks, for the terminal and for notebooks."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from kernax.core.arrays import DType, epsilon

HEADINGS = ("check", "result", "error", "tolerance")


def default_tolerance(dtype: DType) -> float:
    """A relative error well above rounding, and well below a mistake: 2e-9, or 2e-4 in float32."""
    return epsilon(dtype) ** 0.55


@dataclass(frozen=True)
class Check:
    """One law, the worst error found in it, and the inputs at which it failed, if it did."""

    name: str
    error: float
    tolerance: float
    counterexample: dict[str, Any] | None = None

    @property
    def ok(self) -> bool:
        return bool(self.error <= self.tolerance)  # so NaN fails

    @staticmethod
    def worst(name: str, errors: Any, tolerance: float, **inputs: Any) -> "Check":
        """The largest of many errors. The leading axes of each input broadcast against them."""
        errors = np.asarray(errors, float)
        if not errors.size:
            return Check(name, 0.0, tolerance)
        index = np.unravel_index(np.argmax(errors), errors.shape)  # NaN counts as the largest
        error = float(np.maximum(errors[index], 0)) + 0.0
        if error <= tolerance:
            return Check(name, error, tolerance)

        def pick(values: np.ndarray) -> Any:
            at = tuple(min(i, size - 1) for i, size in zip(index, values.shape, strict=False))
            return values[at].item() if values.ndim <= len(index) else values[at]

        return Check(name, error, tolerance, {k: pick(np.asarray(v)) for k, v in inputs.items()})

    def cells(self) -> tuple[str, ...]:
        return (
            self.name,
            "ok" if self.ok else "FAILED",
            f"{self.error:.1e}",
            f"{self.tolerance:.1e}",
        )

    def where(self) -> str:
        return ", ".join(f"{k} = {_brief(v)}" for k, v in (self.counterexample or {}).items())


@dataclass(frozen=True, repr=False)
class Report:
    """Checks under a title. `ok` says whether all passed, and `report[name]` is one of them.

    >>> kx.Report("An example", (kx.Check("symmetry", 0.5, 1e-9, {"x": 2.0}),))
    An example: 1 of 1 checks FAILED
    check     result    error  tolerance
    symmetry  FAILED  5.0e-01    1.0e-09
        at x = 2
    """

    title: str
    checks: tuple[Check, ...]

    @property
    def failures(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if not check.ok)

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def __iter__(self) -> Any:
        return iter(self.checks)

    def __getitem__(self, name: str) -> Check:
        for check in self.checks:
            if check.name == name:
                return check
        raise KeyError(f"{name!r} is not one of {[check.name for check in self.checks]}.")

    def summary(self) -> str:
        if self.ok:
            return f"{self.title}: all {len(self.checks)} checks passed"
        return f"{self.title}: {len(self.failures)} of {len(self.checks)} checks FAILED"

    def __repr__(self) -> str:
        width = max(len(name) for name in (HEADINGS[0], *(check.name for check in self.checks)))
        row = f"{{:<{width}}}  {{:<6}}  {{:>7}}  {{:>9}}".format
        lines = [self.summary(), row(*HEADINGS)]
        for check in self.checks:
            lines += [row(*check.cells())] + [f"    at {check.where()}"] * bool(check.where())
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def row(tag: str, cells: tuple[str, ...], ok: bool = True) -> str:
            style = "text-align:left" + ("" if ok else ";color:#d33;font-weight:bold")
            return (
                f"<tr>{''.join(f'<{tag} style={style!r}>{escape(c)}</{tag}>' for c in cells)}</tr>"
            )

        head = row("th", (*HEADINGS, "counterexample"))
        body = "".join(row("td", (*c.cells(), c.where()), c.ok) for c in self.checks)
        caption = f"<caption>{escape(self.summary())}</caption>"
        return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"


def _brief(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    if not np.ndim(value):
        return str(value)
    entries = [_brief(entry) for entry in np.ravel(value)[:9]]
    return f"[{', '.join(entries if len(entries) < 9 else [*entries[:8], '...'])}]"
