"""`rankwise report --figures`: a report's plots and pictures as PDF files, with their captions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rankwise.errors import write_error
from rankwise.record.files import atomic_write, make_subfolder, safe_output_path, write_text
from rankwise.report.curves import training_curves
from rankwise.report.exports import distinct_names
from rankwise.report.figures import is_pdf_export, write_pdf
from rankwise.report.finding import FoundRuns
from rankwise.report.latex import latex_text
from rankwise.report.panels import Panel, Picture, Plot
from rankwise.report.review import Review, data_sentence, reviews
from rankwise.report.runs import MALFORMED, grouped, label, varied_keys

WAITING_FIGURES = 16
"""LaTeX keeps only so many floats waiting, so after these it is told to place them."""
CAPTIONS_START = "% Needs \\usepackage{graphicx}. Each PDF of rankwise report, with its caption.\n"


def write_figures(found: FoundRuns, beside: Path, show_data: bool | None = None) -> list[Path]:
    """Write the plots and pictures of the runs `found` into `beside`/figures, and return the paths.

    Each is a PDF, and captions.tex, which comes first, has a LaTeX `figure` for each. Under
    `show_data`, given here or to a run, they all go into figures/with_data, so that no real row is
    left among the files that can be shared.
    """
    asked = show_data or any(run.config.get("show_data") for run in found.runs)
    folders = [beside / "figures", beside / "figures" / "with_data"]
    folders = folders if asked and show_data is not False else folders[:1]
    sections = reviews(found)
    panels: list[Plot | Picture] = []
    for each in sections:
        for panel in _panels(each, each.title * (len(sections) > 1)):
            if panel not in panels:  # a lone run's plot can be its section's too
                panels.append(panel)
    written, captions, path = [], [CAPTIONS_START], folders[0]
    try:
        for path in folders:
            make_subfolder(path)
        for name, panel in zip(distinct_names(each.title for each in panels), panels, strict=True):
            path = safe_output_path(folders[-1] / f"{name}.pdf", is_pdf_export)
            with atomic_write(path) as file:
                write_pdf(file, panel)
            written.append(path)
            captions.append(_latex_figure(path.relative_to(beside), panel))
            captions += ["\\clearpage\n"] * (len(written) % WAITING_FIGURES == 0)
        path = safe_output_path(folders[-1] / "captions.tex", _is_captions)
        write_text(path, "\n".join(captions))
    except OSError as error:
        raise write_error(path, error, "Choose another -o.") from None
    return [path, *written]


def _panels(review: Review, section: str) -> Iterator[Plot | Picture]:
    """A review's plots and pictures, its training curves, and those of each setting's first seed.

    Their titles name the `section` and the setting, so their captions need not name the data set.
    """
    keys, curve = varied_keys(review.runs), review.runs[0].view.curve
    shown: list[tuple[str, Sequence[Panel]]] = [("", review.panels)]
    if review.about:  # and not one that only holds the verdicts on several sections
        with suppress(OSError, *MALFORMED):  # the page says what is damaged
            shown.append(("", [training_curves(review.runs, keys, curve, curve)]))
        for run, *others in grouped(review.runs, keys):
            with suppress(OSError, *MALFORMED):
                setting = label(run, [*keys, "seed"] if others else keys)
                shown.append((setting, run.view.run_panels(run, run.preview())))
    for setting, panels in shown:
        where = "; ".join(filter(None, [section, setting]))
        for panel in panels:
            if isinstance(panel, Picture) or (isinstance(panel, Plot) and panel.marks):
                title = f"{panel.title} ({where})" if where else panel.title
                named = data_sentence(review) if review.data_set in where else ""
                yield replace(panel, title=title, caption=panel.caption.removeprefix(named).strip())


def _latex_figure(path: Path, panel: Plot | Picture) -> str:
    """A LaTeX `figure` that shows the PDF at `path` over the panel's title and caption."""
    return (
        "\\begin{figure}[tp]\n  \\centering\n"
        "  \\includegraphics[width=\\columnwidth,height=0.75\\textheight,keepaspectratio]"
        f"{{{path.as_posix()}}}\n"
        f"  \\caption{{{latex_text(f'{panel.title}. {panel.caption}'.strip())}}}\n\\end{{figure}}\n"
    )


def _is_captions(path: Path) -> bool:
    """Whether a file is a captions.tex that rankwise wrote, and so may be replaced."""
    return path.read_text(encoding="utf-8").startswith(CAPTIONS_START)
