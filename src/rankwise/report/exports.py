"""A table as text, CSV and LaTeX. A user's text stays text in each."""

import csv
import io
import math
import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from rankwise.estimates import Estimate
from rankwise.record.files import escape_formula
from rankwise.report.panels import Bracketed, Cell, Spelled, Table
from rankwise.report.runs import aligned

GREEK = """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
varsigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"""
UNKNOWN_TO_PDFLATEX = re.compile("[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ–—‘’“”…]")
LATEX_START = "% Needs \\usepackage{booktabs,adjustbox}\n"
LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        '"': r"\texttt{\char34}",
        "`": r"\`{}",
        # After the line break that ends a row, these two would be read as its options.
        "[": "{[}",
        "*": "{*}",
        **dict.fromkeys("\n\r\t", " "),
        **{mark: f"${mark}$" for mark in "<>|"},
        **{chr(ord("₀") + digit): f"$_{digit}$" for digit in range(10)},
        **{
            symbol: f"${command}$"
            for symbol, command in {
                "±": r"\pm", "−": "-", "×": r"\times", "·": r"\cdot", "∞": r"\infty",
                "≤": r"\leq", "≥": r"\geq", "≈": r"\approx", "→": r"\to", "‖": r"\|", "ℓ": r"\ell",
                "ᵀ": r"^\top", "∘": r"\circ", "°": r"^\circ", "²": "^2", "³": "^3", "µ": r"\mu",
                **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
                **{
                    letter: "\\" + name
                    for letter, name in zip(
                        "αβγδεζηθικλμνξπρσςτυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
                        re.findall(r"\w+", GREEK),
                        strict=True,
                    )
                },
            }.items()
        },
    }
)  # fmt: skip


@dataclass(frozen=True)
class Export:
    """An exported table in pieces, so the page can export the rows that it shows, in order."""

    head: str
    rows: list[str]
    tail: str = ""

    def __str__(self) -> str:
        return self.head + "".join(self.rows) + self.tail


def as_text(cell: Cell) -> str:
    """A table's cell as it is shown. An interval follows its value as "[low, high]"."""
    if cell is None:
        return "–"
    if isinstance(cell, Spelled):
        return cell.text
    if isinstance(cell, str | int):
        return str(cell)
    if isinstance(cell, float):
        return _number(cell, abs(cell))
    if isinstance(cell, Bracketed):
        error = f"{cell.value:.1%}"
        if cell.interval is None:
            return error
        low, high = (1000 * Fraction(str(end)) for end in cell.interval)
        return f"{error} [{math.floor(low) / 10:.1f}, {math.ceil(high) / 10:.1f}]"
    if cell.interval is None or cell.margin == 0:  # as when every seed scores the same samples
        return as_text(float(cell.value))
    low, high = cell.interval
    size = max(abs(cell.value), high - cell.value)
    return f"{_number(cell.value, size)} [{_number(low, size)}, {_number(high, size)}]"


def _number(value: float, size: float) -> str:
    """A number as text, with the digits that suit numbers of magnitude `size`."""
    if math.isinf(value):
        return "∞"
    style = ".3g" if size >= 1e4 or 0 < size < 1e-4 else ".1f" if size >= 100 else ".4f"
    return f"{value:z{'.2f' if 10 <= size < 100 else style}}".replace("-", "−")


def printed(table: Table) -> list[str]:
    """A table as aligned lines for the terminal, under its title."""
    return [table.title, *aligned([table.columns, *([*map(as_text, row)] for row in table.rows)])]


def spread_out(table: Table) -> list[list[Any]]:
    """A table's header and rows as plain values, with each interval's ends in their own columns."""
    spans = [
        any(isinstance(row[j], Estimate) for row in table.rows) for j in range(len(table.columns))
    ]

    def parts(cell: Cell, span: bool) -> list[Any]:
        """Return a cell's value, followed by its interval's ends if its column has a `span`."""
        if isinstance(cell, Estimate):
            return [cell.value, *(cell.interval or (None, None))]
        value = cell.value if isinstance(cell, Spelled) else cell
        return [value, None, None] if span else [value]

    head = [
        name + end
        for name, span in zip(table.columns, spans, strict=True)
        for end in (("", " low", " high") if span else ("",))
    ]
    rows = [
        [part for cell, span in zip(row, spans, strict=True) for part in parts(cell, span)]
        for row in table.rows
    ]
    return [head, *rows]


def to_csv(table: Table) -> Export:
    """Export a table as CSV in full precision, escaping text that would run as a formula."""

    def line(cells: list[Any]) -> str:
        """Return one row of cells as a line of CSV."""
        text = io.StringIO()
        csv.writer(text).writerow(escape_formula(c) if isinstance(c, str) else c for c in cells)
        return text.getvalue()

    head, *rows = map(line, spread_out(table))
    return Export(head, rows)


def latex_text(text: str) -> str:
    """Text escaped for LaTeX, with Greek letters and symbols as formulas."""
    escaped = (
        unicodedata.normalize("NFC", text)
        .translate(LATEX)
        .replace("W\u0304", r"$\bar{W}$")
        .replace(r"$\ell$$\infty$", r"$\ell_\infty$")
    )
    # XeLaTeX and LuaLaTeX take any other character, and pdfLaTeX gets its number.
    escaped = UNKNOWN_TO_PDFLATEX.sub(
        lambda found: (
            rf"\ifdefined\Umathchar {found[0]}\else(U+{ord(found[0]):04X})\fi{{}}"
            if found[0].isprintable()
            else " "
        ),
        escaped,
    )
    return re.sub(r"(?<!\\)\$\$", "{}", escaped)  # two symbols in a row share one formula


def to_latex(table: Table) -> Export:
    """A table as a LaTeX `table` with its caption, which needs booktabs and adjustbox."""

    def line(cells: list[str]) -> str:
        """Return one row of cells as a line of a LaTeX `tabular`."""
        return "    " + " & ".join(map(latex_text, cells)) + " \\\\\n"

    align = "".join(
        "l" if any(isinstance(row[j], str) for row in table.rows) else "r"
        for j in range(len(table.columns))
    )
    head = (
        f"{LATEX_START}\\begin{{table}}\n  \\centering\n"
        f"  \\caption{{{latex_text(f'{table.title}. {table.caption}'.strip())}}}\n"
        "  \\medskip\n"
        "  \\begin{adjustbox}{max width=\\linewidth, max totalheight=0.85\\textheight}\n"
        f"  \\begin{{tabular}}{{{align}}}\n    \\toprule\n{line(table.columns)}    \\midrule\n"
    )
    tail = "    \\bottomrule\n  \\end{tabular}\n  \\end{adjustbox}\n\\end{table}\n"
    return Export(head, [line(list(map(as_text, row))) for row in table.rows], tail)


def is_latex_export(path: Path) -> bool:
    """Whether a file is a LaTeX table that rankwise wrote, and so may be replaced."""
    return path.read_text(encoding="utf-8").startswith(LATEX_START)


def is_csv_export(path: Path, table: Table) -> bool:
    """Whether a file is a CSV that rankwise wrote, and so may be replaced.

    A CSV has no room for a mark. Ours has the headings of `table`, or of our LaTeX beside it.
    """
    head = next(csv.reader(io.StringIO(path.read_text(encoding="utf-8"))), [])
    if head == list(map(escape_formula, spread_out(table)[0])):
        return True
    names = " & ".join(latex_text(name) for name in head if not name.endswith((" low", " high")))
    twin = path.with_suffix(".tex")
    return is_latex_export(twin) and f"\\toprule\n    {names} \\\\" in twin.read_text("utf-8")
