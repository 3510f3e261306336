"""Option groups for model parameters, derived from the fields in `training/params.py`."""

from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Annotated, Any, NamedTuple

from tallybayes.cli import parsing
from tallybayes.cli.flags import to_flag
from tallybayes.cli.option_groups import set_signature
from tallybayes.cli.options import make_option
from tallybayes.training.params import DECISION_OPTIONS, MODEL_OPTIONS, CommandOption, ValueFormat

# Parameter values by name, as the jobs take them in `settings` and `rule`.
Settings = dict[str, object]


class _ValueParser(NamedTuple):
    """The type to which Typer converts a value, and the function that parses it further."""

    typer_type: Any
    parse: Callable[[str, Any], object] = lambda flag, value: value


_VALUE_PARSERS: dict[ValueFormat, _ValueParser] = {
    "int": _ValueParser(int),
    "float": _ValueParser(float),
    "str": _ValueParser(str),
    "flag": _ValueParser(bool),
    "switch": _ValueParser(bool),
    "optional_str": _ValueParser(str, parsing.parse_optional_string),
    "count_or_fraction": _ValueParser(str, parsing.parse_number),
    "ngram_range": _ValueParser(str, parsing.parse_ngram_range),
    "stop_words": _ValueParser(str, parsing.parse_stop_words),
    "word_file": _ValueParser(str, parsing.parse_word_file),
    "class_value": _ValueParser(str, parsing.parse_class_value),
    "class_values": _ValueParser(list[str], parsing.parse_class_values),
    "costs": _ValueParser(list[str], parsing.parse_costs),
}

# A job chooses its wrappers from these. They are parameters of no estimator.
_WRAPPER_OPTIONS = {
    "calibrate": CommandOption("flag", None, "Calibrate the probabilities of a --model."),
    "calibration": CommandOption(
        "str", "METHOD", "Calibrate by temperature (the default), sigmoid or isotonic."
    ),
    "balance": CommandOption("str", "METHOD", "Balance the classes: weights, priors or smote."),
}
_TARGET_PARAMETERS = ("precision", "recall", "confidence")


def _make_settings_group(options: Mapping[str, CommandOption]) -> Callable[..., Settings]:
    """Return an option group whose result holds the `options` that the user set."""

    def build_settings(**raw_values: object) -> Settings:
        settings: Settings = {}
        for name, raw_value in raw_values.items():
            if raw_value is not None:
                flag = _get_flags(name, options[name])[0]
                parser = _VALUE_PARSERS[options[name].value_format]
                settings[name] = parser.parse(flag, raw_value)
        if calibration := settings.pop("calibration", None):
            settings["calibrate"] = calibration
        elif "calibrate" in settings:
            settings["calibrate"] = "temperature"
        return settings

    set_signature(build_settings, [_make_parameter(*item) for item in options.items()])
    return build_settings


def _make_parameter(name: str, option: CommandOption) -> Parameter:
    flags = _get_flags(name, option)
    if option.value_format == "switch":
        flags = [f"{to_flag(name)}/{to_flag(f'no_{name}')}"]
    value_type = _VALUE_PARSERS[option.value_format].typer_type | None
    typer_option = make_option(option.metavar, option.help, *flags)
    annotation = Annotated[value_type, typer_option]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _get_flags(name: str, option: CommandOption) -> list[str]:
    return [to_flag(alias) for alias in option.names or [name]]


# In training, --prior is the model's `class_prior`; in prediction it is the rule's `priors`.
build_training_settings = _make_settings_group(
    MODEL_OPTIONS
    | _WRAPPER_OPTIONS
    | {name: option for name, option in DECISION_OPTIONS.items() if name != "priors"}
)
# A precision or recall target needs out-of-fold scores, which only training has.
build_decision_rule = _make_settings_group(
    {name: option for name, option in DECISION_OPTIONS.items() if name not in _TARGET_PARAMETERS}
)
