"""`tallybayes train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tallybayes.cli import options
from tallybayes.cli.option_groups import with_option_groups
from tallybayes.cli.output import print_training_result
from tallybayes.cli.settings import Settings, build_training_settings
from tallybayes.tables import ReadOptions
lazy from tallybayes import jobs


@with_option_groups(
    settings=build_training_settings,
    columns=options.build_column_options,
    read_options=options.build_read_options,
)
def train(
    data: options.Files,
    target: options.Target = None,
    out: Annotated[
        Path, Option("--out", "-o", metavar="MODEL", help="The model file to write.")
    ] = Path("model.tb"),
    cluster: options.Cluster = None,
    as_json: options.AsJson = False,
    model: options.ModelName = None,
    *,
    settings: Settings,
    columns: options.ColumnOptions,
    read_options: ReadOptions,
) -> None:
    """Train a model on labeled rows, and save it."""
    result = jobs.train(
        options.to_source(data),
        target,
        out,
        model=model,
        settings=settings,
        options=read_options,
        cluster=cluster,
        **columns,
    )
    print_training_result("cli.learned", out, result, as_json)
