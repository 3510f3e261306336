"""`tallybayes report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tallybayes.cli import options
from tallybayes.cli.option_groups import with_option_groups
from tallybayes.cli.output import print_json, print_message, print_metrics
from tallybayes.cli.settings import Settings, build_training_settings
from tallybayes.i18n import Message
from tallybayes.tables import ReadOptions
lazy from tallybayes.reporting import builder


@with_option_groups(
    settings=build_training_settings,
    columns=options.build_column_options,
    read_options=options.build_read_options,
)
def report(
    data: options.Data,
    target: options.Target = None,
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The output directory.")] = Path(
        "out"
    ),
    test: Annotated[
        str | None, Option(metavar="FILE", help="Evaluate on this file, not by cross-validation.")
    ] = None,
    holdout: Annotated[
        float | None, Option(metavar="FRACTION", help="Evaluate on a holdout set of this size.")
    ] = None,
    cv: Annotated[
        str | None, Option(metavar="N|loo", help="Folds, or loo for leave-one-out. Default 5.")
    ] = None,
    repeats: Annotated[int, Option(metavar="N", help="Repeats of the cross-validation.")] = 1,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows with equal values stay in one fold.")
    ] = None,
    positive: options.Positive = None,
    seed: Annotated[int, Option(metavar="N", help="The random seed of the splits.")] = 0,
    predict: Annotated[
        str | None, Option(metavar="FILE", help="Classify these new rows into predictions.xlsx.")
    ] = None,
    lang: Annotated[
        str | None, Option(metavar="en|zh", help="The report's language. Default: the data's.")
    ] = None,
    compare: Annotated[
        str,
        Option(metavar="basic|all|none", help="all adds SVM, k-NN, trees and learning curves."),
    ] = "basic",
    no_rows: Annotated[
        bool, Option("--no-rows", help="Keep data rows and quoted text out of the report.")
    ] = False,
    as_json: options.AsJson = False,
    model: options.ModelName = None,
    *,
    settings: Settings,
    columns: options.ColumnOptions,
    read_options: ReadOptions,
) -> None:
    """Train and evaluate a model, and write a report as HTML, Word and LaTeX."""
    result = builder.report(
        data,
        target,
        out,
        model=model,
        settings=settings,
        test=test,
        holdout=holdout,
        cv=int(cv) if cv and cv.isdecimal() else cv,
        repeats=repeats,
        group=group,
        positive=positive,
        seed=seed,
        lang=lang,
        compare=compare,
        predict=predict,
        rows=not no_rows,
        options=read_options,
        **columns,
    )
    summary = result.summary
    for diagnostic in summary["notes"]:
        print_message(Message("cli.note", text=diagnostic["text"]))
    if as_json:
        print_json(summary)
    else:
        print_metrics(summary["metrics"])
    for finding in summary["verdict"]["findings"]:
        print_message(finding)
    other_files = ["report.docx", "report.tex"]
    if predict is not None:
        other_files.append("predictions.xlsx")
    print_message(
        Message("cli.report.wrote", path=out / "report.html", other_files=", ".join(other_files))
    )
