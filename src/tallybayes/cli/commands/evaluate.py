"""`tallybayes evaluate`."""

from tallybayes.cli import options
from tallybayes.cli.commands.predict import AllowDrift
from tallybayes.cli.option_groups import with_option_groups
from tallybayes.cli.output import print_diagnostics, print_json, print_metrics
from tallybayes.cli.settings import Settings, build_decision_rule
from tallybayes.tables import ReadOptions
lazy from tallybayes import jobs


@with_option_groups(rule=build_decision_rule, read_options=options.build_read_options)
def evaluate(
    model: options.ModelFile,
    data: options.Files,
    target: options.Target = None,
    positive: options.Positive = None,
    allow_drift: AllowDrift = False,
    as_json: options.AsJson = False,
    *,
    rule: Settings,
    read_options: ReadOptions,
) -> None:
    """Compute the metrics of a saved model on labeled rows."""
    metrics, dataset = jobs.evaluate(
        model,
        options.to_source(data),
        target,
        positive=positive,
        rule=rule,
        options=read_options,
        allow_drift=allow_drift,
    )
    print_diagnostics(dataset.diagnostics)
    if as_json:
        print_json(metrics)
    else:
        print_metrics(metrics)
