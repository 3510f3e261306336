"""`tallybayes forget`."""

from tallybayes.cli import options
from tallybayes.cli.option_groups import with_option_groups
from tallybayes.cli.output import print_training_result
from tallybayes.tables import ReadOptions
lazy from tallybayes import jobs


@with_option_groups(read_options=options.build_read_options)
def forget(
    model: options.ModelFile,
    data: options.Files,
    target: options.Target = None,
    as_json: options.AsJson = False,
    *,
    read_options: ReadOptions,
) -> None:
    """Remove labeled rows from a saved model."""
    result = jobs.forget(model, options.to_source(data), target, options=read_options)
    print_training_result("cli.forgot", model, result, as_json)
