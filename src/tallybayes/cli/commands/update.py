"""`tallybayes update`."""

from typing import Annotated

from tallybayes.cli import options
from tallybayes.cli.commands.predict import AllowDrift
from tallybayes.cli.option_groups import with_option_groups
from tallybayes.cli.output import print_training_result
from tallybayes.tables import ReadOptions
lazy from tallybayes import jobs


@with_option_groups(read_options=options.build_read_options)
def update(
    model: options.ModelFile,
    data: options.Files,
    target: options.Target = None,
    new_class: Annotated[
        list[str] | None, options.make_option("NAME", "A class that the rows may add. Repeatable.")
    ] = None,
    allow_drift: AllowDrift = False,
    as_json: options.AsJson = False,
    *,
    read_options: ReadOptions,
) -> None:
    """Add labeled rows to a saved model."""
    result = jobs.update(
        model,
        options.to_source(data),
        target,
        options=read_options,
        new_classes=new_class or (),
        allow_drift=allow_drift,
    )
    print_training_result("cli.learned", model, result, as_json)
