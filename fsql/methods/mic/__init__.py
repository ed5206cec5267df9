"""The maximal information coefficient, one column at a time."""

from fsql.methods.base import Method

_FAMILY = "one column at a time"
_FUNCTION = "fsql.methods.mic.scores:mic_scores"

METHODS = (
    Method(
        "mic",
        _FAMILY,
        "Maximal information coefficient: dependence of any shape",
        _FUNCTION,
        "rows",
        ("mic",),
    ),
    Method("mice", _FAMILY, "MICe: like MIC, but nearer 0 on noise", _FUNCTION, "rows", ("mice",)),
)
