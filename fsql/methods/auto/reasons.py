"""Why each column is in the list or out of it, in words."""

import numpy as np

from fsql.execution.keep import NOISE
from fsql.methods.auto.choice import Choice
from fsql.methods.auto.proposals import ranks
from fsql.methods.auto.screening import Screened

_FILLS_THE_LIST = "fills the list to k={k}, but is not clearly better than chance"
_NOT_DRAWN = "too weak alone to be drawn from so wide a table"
_ALIKE = 0.5  # the rank correlation from which a chosen column is named as holding the same information


def for_all(screened: Screened, choice: Choice, shares: dict[int, float]) -> dict[str, str]:
    """The reason for each column. `shares` holds each chosen column's share of the boosted trees' gain."""
    reasons = {name: _NOT_DRAWN if related else NOISE for name, related in screened.not_drawn.items()}
    reasons |= screened.dropped
    for column, reason in (_for_chosen(choice, shares) | _for_others(choice)).items():
        name = choice.rows.features[column]
        if name in screened.fillers:  # the search cannot tell that it is the luckiest of thousands
            reason = _FILLS_THE_LIST.format(k=len(shares)) if column in shares else NOISE
        reasons[name] = reason
    return reasons


def _for_chosen(choice: Choice, shares: dict[int, float]) -> dict[int, str]:
    names, asked, reasons = choice.rows.features, choice.asked, {}
    partner = {a: b for pair in choice.pairs if set(pair) <= set(shares) for a, b in (pair, pair[::-1])}
    for column, share in shares.items():
        reason = f"gives {100 * share:.{0 if share > 0.1 else 1}f}% of the gain"
        if asked.suspects and column not in asked.suspects:
            reason += " without suspects"
        if column in partner:
            reason += f", together with `{names[partner[column]]}`"
        if column in asked.fixed:
            reason = f"fixed; {reason}"
        elif column in asked.suspects:
            reason = f"suspect, so check that it is known before the label; {reason}"
        elif column not in choice.related:
            reason = _FILLS_THE_LIST.format(k=asked.k)
        reasons[column] = reason
    return reasons


def _for_others(choice: Choice) -> dict[int, str]:
    """The reasons for the usable columns that were not chosen."""
    names, chosen, bins = choice.rows.features, choice.columns, choice.booster.bins
    others = [column for column in choice.asked.usable if column not in chosen]
    reasons = dict.fromkeys(others, NOISE)
    related = [column for column in others if column in choice.related]
    if not related or not chosen:
        return reasons
    correlations = np.abs(ranks(bins[related]) @ ranks(bins[chosen]).T) / bins.shape[1]
    for column, own in zip(related, correlations, strict=True):
        if own.max() >= _ALIKE:
            amount = "nothing" if choice.asked.k is None or own.max() > 0.9 else "little"
            reasons[column] = (
                f"adds {amount} beside `{names[chosen[own.argmax()]]}` (correlation {own.max():.2f})"
            )
        elif choice.asked.k is None:
            reasons[column] = "related to the label, but adds too little to the chosen columns"
        else:
            reasons[column] = f"related to the label, but not among the best {len(chosen)}"
    return reasons
