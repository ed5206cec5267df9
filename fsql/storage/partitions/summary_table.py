"""The table of summaries: for each partition, a manifest and a row for each kind and feature."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa

from fsql.engines.base import Engine
from fsql.storage.partitions import serialisation
from fsql.storage.partitions.serialisation import MANIFEST, Damaged
from fsql.storage.partitions.summarise import ABSENT, KINDS, Summariser
from fsql_udfs.accumulators.scan import Snapshot
from fsql_udfs.accumulators.segments import Key
from fsql_udfs.common import layouts as lay
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.kernels.input.keys import MISSING

SCHEMA = pa.schema({"kind": pa.string(), "feature": pa.string(), "summary": pa.binary(), "part": pa.string()})
_FETCH_BYTES = 64 << 20
_FORMS = ("number", "text", "date", "timestamp", "time", "interval")


@dataclass(frozen=True)
class Manifest:
    """What one partition holds. It is stored as JSON."""

    target: str | None
    weight: str | None
    forms: dict[str, str | None]  # each feature's type (see `_FORMS`); None if it has no value here
    label_form: str | None
    classes: list[str] | None  # in their order, if the label is an enum
    rows: int  # with a label or without
    unlabelled: int
    sizes: dict[str, int]  # the bytes of each kind of summary that is stored
    digest: int  # of the summaries, so that two different loads have different manifests
    described: dict[str, Any] = field(default_factory=dict)  # any positive, problem and weight_kind given

    def is_valid(self) -> bool:
        """Whether every field has its type."""
        texts = [
            self.target,
            self.weight,
            *(self.classes if isinstance(self.classes, list) else [self.classes]),
        ]
        return (
            isinstance(self.forms, dict)
            and isinstance(self.sizes, dict)
            and isinstance(self.described, dict)
            and isinstance(self.classes, list | None)
            and all(isinstance(text, str | None) for text in texts)
            and all(form in (*_FORMS, None) for form in (*self.forms.values(), self.label_form))
            and all(
                isinstance(n, int) and 0 <= n < 2**63
                for n in (self.rows, self.unlabelled, *self.sizes.values())
            )
        )


class SummaryTable:
    """Reads and writes the database table that holds the partitions."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.engine, self.name = engine, name

    def exists(self) -> bool:
        """Whether the table exists. Anything else that has its name is an error."""
        return self.engine.has_table(self.name, SCHEMA, "a table of fsql summaries")

    def manifests(self) -> dict[str, list[bytes]]:
        """The stored manifests of each partition, which should be one; `manifest` reads them."""
        found = defaultdict(list)
        if self.exists():
            for part, _, _, blob in self._rows({"kind": [MANIFEST]}):
                found[part].append(blob)
        return dict(found)

    def manifest(self, part: str, stored: Sequence[bytes]) -> Manifest:
        """Parse and check a partition's manifest."""
        with self.reporting_damage(part):
            if len(stored) != 1:
                raise Damaged("it was loaded twice at once")
            body = bytes(serialisation.from_blob(stored[0], (part, MANIFEST, ABSENT)))
            try:
                manifest = Manifest(**json.loads(body))
            except ValueError, TypeError, RecursionError:
                manifest = None
            if manifest is None or not manifest.is_valid():
                raise Damaged("its manifest cannot be read")
            return manifest

    def write(self, summariser: Summariser, names: Mapping[Key, str], described: dict[str, Any]) -> None:
        """Store each segment as the partition of its name, replacing any that has that name."""
        if len(set(names.values())) < len(names):
            raise FsqlError(
                f"Two values of {summariser.by!r} are spelt alike, so they cannot both name a partition."
            )
        stored: dict[str, dict[tuple[str, str], bytes]] = {part: {} for part in names.values()}
        filled: dict[str, set[str]] = defaultdict(set)
        counts: dict[tuple[str, str], int] = defaultdict(int)
        for segment, kind, feature, snapshot in summariser.summaries():
            part = names[segment]
            blob = serialisation.to_blob(serialisation.encode(snapshot), (part, kind, feature))
            if len(snapshot.cells) > serialisation.MOST_CELLS or len(blob) > serialisation.MOST_BYTES:
                raise FsqlError(
                    f"Column {feature!r} has over {serialisation.MOST_CELLS:,} values in one partition. "
                    "Leave it out with exclude=."
                )
            stored[part][kind, feature], counts[part, kind] = blob, snapshot.header["rows"]
            if snapshot.header["width"] == lay.COUNT_WIDTH and np.any(snapshot.cells[:, lay.X] != MISSING):
                filled[part].add(feature)
        rows = []
        for part, own in stored.items():
            sizes: dict[str, int] = defaultdict(int)
            for (kind, _), blob in own.items():
                sizes[kind] += len(blob)
            manifest = Manifest(
                summariser.target,
                summariser.weight,
                {
                    name: summariser.forms[name] if name in filled[part] else None
                    for name in summariser.features
                },
                summariser.forms[summariser.target] if summariser.target and counts[part, "counts"] else None,
                summariser.classes,
                counts[part, "spread"],
                counts[part, "unlabelled"],
                sizes,
                crc32(b"".join(blob[:10] for blob in own.values())),
                described,
            )
            own[MANIFEST, ABSENT] = serialisation.to_blob(
                json.dumps(vars(manifest)).encode(), (part, MANIFEST, ABSENT)
            )
            rows += [(kind, feature, blob, part) for (kind, feature), blob in own.items()]
        if rows:
            table = pa.table(list(map(list, zip(*rows, strict=True))), schema=SCHEMA)
            self.engine.append(self.name, table, replacing={"part": list(stored)})

    def read(
        self, manifests: Mapping[str, Manifest], kind: str, features: Collection[str]
    ) -> Iterator[tuple[str, Callable[[str], Snapshot]]]:
        """Each partition that has summaries of this kind, and a function from a feature to its summary."""
        family, label = KINDS[kind]
        waiting = [part for part, manifest in manifests.items() if kind in manifest.sizes]
        while waiting:
            sizes = np.cumsum([manifests[part].sizes[kind] for part in waiting], dtype=float)
            count = max(1, int(np.searchsorted(sizes, _FETCH_BYTES)))
            some, waiting = waiting[:count], waiting[count:]
            found = defaultdict(list)
            for *place, blob in self._rows(
                {"part": some, "kind": [kind, MANIFEST], "feature": [*features, ABSENT]}
            ):
                found[tuple(place)].append(blob)
            for part in some:
                stored = found[part, MANIFEST, ABSENT]
                if not stored or self.manifest(part, stored) != manifests[part]:
                    raise FsqlError(f"Partition {part!r} was replaced while it was being read. Run it again.")

                def summary(feature: str, part: str = part, found: Any = found) -> Snapshot:
                    if len(found[part, kind, feature]) != 1:
                        raise Damaged(f"it does not hold one summary of {feature!r}")
                    body = serialisation.from_blob(found[part, kind, feature][0], (part, kind, feature))
                    return serialisation.decode(body, [_width(family, label and manifests[part].label_form)])

                yield part, summary

    @contextmanager
    def reporting_damage(self, part: str) -> Iterator[None]:
        """Turn `Damaged` into an error that names the partition, and says to add it again."""
        try:
            yield
        except Damaged as damage:
            raise FsqlError(
                f"Partition {part!r} in {self.name!r} is damaged: {damage}. Add it again."
            ) from None

    def _rows(self, where: Mapping[str, Sequence[str]]) -> Iterator[tuple[Any, ...]]:
        table = self.engine.fetch(self.name, where, ["part", "kind", "feature", "summary"])
        if (
            "binary" not in str(table["summary"].type)
            or "string" not in str(table["part"].type)
            or table["part"].null_count
        ):
            raise FsqlError(
                f"The columns of {self.name!r} have been altered. Add the partitions to a new table."
            )
        return zip(*(column.to_pylist() for column in table.columns), strict=True)


def _width(family: lay.Family, label_form: str | None) -> int:
    if family == lay.Family.COUNTS:
        return lay.COUNT_WIDTH
    return lay.CLASS_WIDTH if family == lay.Family.CLASSES or label_form == "text" else lay.PAIR_WIDTH
