"""The one-column scores as methods. MIC has its own package, for the sake of its options."""

from dataclasses import dataclass
from typing import Any

from fsql.methods.base import Method, keyword_options
from fsql_udfs.scores import SCORES


@dataclass(frozen=True)
class Filter(Method):
    """A method whose options are those of its score."""

    def options(self) -> dict[str, Any]:
        from fsql_udfs.scores.scored import compute

        defaults = keyword_options(compute)
        return {name: defaults[name] for name in SCORES[self.name].options}


METHODS = tuple(
    Filter(
        name,
        "one column at a time" if score.labelled else "unsupervised",
        score.summary,
        "fsql.methods.filters.run:score_table",
        "summaries",
        presets=(score,),
        supervised=score.labelled,
        direction=score.direction,
    )
    for name, score in SCORES.items()
    if not score.search
)
