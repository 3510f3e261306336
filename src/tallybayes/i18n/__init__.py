"""Messages as keys and values, and their translation into English and Chinese."""

from tallybayes.i18n.catalog import LANGUAGES
from tallybayes.i18n.parameters import Parameter, use_parameter_formatter
from tallybayes.i18n.translator import Message, Translator

__all__ = ["LANGUAGES", "Message", "Parameter", "Translator", "use_parameter_formatter"]
