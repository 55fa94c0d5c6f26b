"""Tables as LaTeX that fits a paper's page. A user's text stays text."""

import csv
import io
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from rankwise.record.files import escape_formula
from rankwise.report.exports import Export, as_text, folded, spread_out
from rankwise.report.panels import Table

GREEK = """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
varsigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"""
UNKNOWN_TO_PDFLATEX = re.compile("[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ–—‘’“”…]")
COLUMN, PAGE = 66, 144
"""The characters of small type that fit a paper's column and its page, shrunk by up to a sixth."""
LINES = 52
"""The lines of small type that fit a page."""
LONGEST_LINE = 45
"""A cell with more characters is broken at its spaces."""
FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
"""It shrinks what is still too wide."""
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


@lru_cache(maxsize=50_000)  # a page that follows a sweep exports the same cells again and again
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


@dataclass(frozen=True)
class LatexExport:
    """A LaTeX table in pieces, so the page can export the rows that it shows, in order."""

    head: str
    blocks: list[Export]
    """A `tabular` for each group of columns. They stand under each other."""
    rows_per_page: int
    page_break: str
    tail: str

    def __str__(self) -> str:
        step = self.rows_per_page
        pages = (
            "".join(b.head + "".join(b.rows[first : first + step]) + b.tail for b in self.blocks)
            for first in range(0, len(self.blocks[0].rows) or 1, step)
        )
        return self.head + self.page_break.join(pages) + self.tail


def to_latex(table: Table) -> LatexExport:
    """A table as LaTeX with its caption, for booktabs and graphicx.

    One that is wider than a column spans both. Columns beyond the page's width are folded under the
    others, and rows beyond its height continue on the next page.
    """
    rows = [[_broken(as_text(cell), LONGEST_LINE) for cell in row] for row in table.rows]
    widths = [
        max(map(len, [*name.split(), *(line for row in rows for line in row[j]), "-" * 8]))
        for j, name in enumerate(table.columns)
    ]
    heads = list(map(_broken, table.columns, widths))
    align = [
        "l" if any(isinstance(r[j], str) for r in table.rows) else "r" for j in range(len(heads))
    ]

    def line(cells: Sequence[list[str]], columns: Sequence[int], anchor: str = "t") -> str:
        """Return some `columns` of a row of cells as a line of a `tabular`."""
        return "    " + " & ".join(_cell(cells[j], align[j], anchor) for j in columns) + " \\\\\n"

    folds = folded(rows, widths, PAGE)
    blocks = [
        Export(
            f"  \\medskip\n  {FIT}{{%\n  \\begin{{tabular}}{{{''.join(align[j] for j in fold)}}}\n"
            f"    \\toprule\n{line(heads, fold, 'b')}    \\midrule\n",
            [line(row, fold) for row in rows],
            "    \\bottomrule\n  \\end{tabular}}\\par\n",
        )
        for fold in folds
    ]
    kind = "table" if sum(widths) + 2 * len(widths) <= COLUMN else "table*"
    caption = f"{table.title}. {table.caption}".strip()
    free = LINES - len(caption) // (COLUMN if kind == "table" else PAGE) * 1.2
    free -= sum(2 + max(len(heads[j]) for j in fold) for fold in folds)
    tallest = sum(max((len(row[j]) for row in rows for j in fold), default=1) for fold in folds)
    begin = f"\\begin{{{kind}}}[tp]\n  \\centering\\small\\setlength{{\\tabcolsep}}{{4pt}}\n"
    return LatexExport(
        "% Needs \\usepackage{booktabs,graphicx}\n"
        f"% Columns:  {' & '.join(map(latex_text, table.columns))} \\\\\n"
        f"{begin}  \\caption{{{latex_text(caption)}}}\n",
        blocks,
        max(int(free / tallest), 1),
        f"\\end{{{kind}}}\n\\clearpage\n{begin}  \\addtocounter{{table}}{{-1}}\n"
        f"  \\caption[]{{{latex_text(table.title)}, continued.}}\n",
        f"\\end{{{kind}}}\n",
    )


def _broken(text: str, width: int) -> list[str]:
    """A cell's text as lines of about this width. Only spaces break it."""
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def _cell(lines: list[str], align: str, anchor: str) -> str:
    """A cell's lines as LaTeX. Several are stacked, and `anchor`ed at their top or bottom."""
    text = "\\\\".join(map(latex_text, lines))
    stacked = f"\\begin{{tabular}}[{anchor}]{{@{{}}{align}@{{}}}}{text}\\end{{tabular}}"
    return stacked if len(lines) > 1 else text


def is_latex_export(path: Path) -> bool:
    """Whether a file is a LaTeX table that rankwise wrote, and so may be replaced."""
    return path.read_text(encoding="utf-8").startswith("% Needs \\usepackage{booktabs,")


def is_csv_export(path: Path, table: Table) -> bool:
    """Whether a file is a CSV that rankwise wrote, and so may be replaced.

    A CSV has no room for a mark. Ours has the headings of `table`, or of our LaTeX beside it.
    """
    head = next(csv.reader(io.StringIO(path.read_text(encoding="utf-8"))), [])
    if head == list(map(escape_formula, spread_out(table)[0])):
        return True
    names = " & ".join(latex_text(name) for name in head if not name.endswith((" low", " high")))
    twin = path.with_suffix(".tex")
    return is_latex_export(twin) and f"  {names} \\\\" in twin.read_text("utf-8")
