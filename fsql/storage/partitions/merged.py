"""Stored partitions, merged to answer a `Scan` without the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fsql.common.progress import Progress
from fsql.engines.base import Summary, SummarySource
from fsql.storage.partitions import serialisation
from fsql.storage.partitions.summarise import ABSENT
from fsql.storage.partitions.summary_table import Manifest, SummaryTable
from fsql_udfs.accumulators.scan import Scan, Snapshot
from fsql_udfs.accumulators.states import keys_of
from fsql_udfs.accumulators.summaries import values_of
from fsql_udfs.common import layouts as lay
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import Kind
from fsql_udfs.common.threads import parallel_map

Change = Callable[[str, Snapshot], Snapshot]  # adjusts a partition's summary before it is merged
_KINDS = {"number": Kind.NUMBER, "text": Kind.CATEGORY, None: Kind.NUMBER}
_WAITING_CELLS = 1 << 21  # that are read before they are merged
_WORTH_THREADS = 1 << 16  # cells


class StoredTable(SummarySource):
    """Some partitions, as a source of summaries.

    A column that a partition lacks is NULL there. One whose type changed is NULL everywhere.
    """

    def __init__(
        self, summary_table: SummaryTable, manifests: Mapping[str, Manifest], progress: Progress
    ) -> None:
        self._summary_table, self._manifests, self._progress = summary_table, manifests, progress
        self.name = summary_table.name
        roles = {(manifest.target, manifest.weight) for manifest in manifests.values()}
        if len(roles) > 1:
            raise FsqlError(
                f"The partitions of {self.name!r} differ in target or weight. Add them again alike."
            )
        ((self.target, _),) = roles
        self.described = next(iter(manifests.values())).described
        # For each column, the first partition in which it has each type.
        forms: dict[str, dict[str, str]] = {}
        for part, manifest in manifests.items():
            label = {self.target: manifest.label_form} if self.target else {}
            for name, form in (manifest.forms | label).items():
                first_parts = forms.setdefault(name, {})
                if form:
                    first_parts.setdefault(form, part)
        self.type_changes = {
            name: "its type changed: " + ", ".join(f"{form} in {part}" for form, part in found.items())
            for name, found in forms.items()
            if len(found) > 1
        }
        self.columns = {name: _KINDS.get(next(iter(found), None), Kind.TIME) for name, found in forms.items()}

    def reduce(self, accumulator: Summary) -> Summary:
        scan = accumulator.empty()
        assert isinstance(scan, Scan)
        self._fill(scan)
        return scan

    def _count(self, label: str | None) -> tuple[int, int]:
        skipped = sum(manifest.unlabelled for manifest in self._manifests.values()) if label else 0
        return sum(manifest.rows for manifest in self._manifests.values()) - skipped, skipped

    def _class_counts(self, label: str, most: int) -> dict[Any, int] | None:
        """For a numeric label. Its weights stand in for the rows."""
        found = self.reduce(Scan([ABSENT], label)).summaries()
        counts = np.bincount(found.y, found.weights).round().astype(int).tolist()
        return dict(zip(values_of(found.y_keys).tolist(), counts, strict=True))

    def _fill(self, scan: Scan) -> None:
        if scan.target is None:
            return self._merge_into(scan, "spread", lambda part, snapshot: snapshot)
        if scan.target in self.type_changes:
            change = self.type_changes[scan.target]
            raise FsqlError(f"The target {scan.target!r} cannot be used over this range, as {change}.")
        labelled = {part: manifest for part, manifest in self._manifests.items() if manifest.label_form}
        skipped = sum(m.unlabelled for part, m in self._manifests.items() if part not in labelled)
        for position in range(len(scan.features)):
            scan.absorb(position, Snapshot({"skipped": skipped}, np.empty((0, 0), np.int64)))
        return self._merge_into(
            scan, scan.family.name.lower(), _enum_order(list(labelled.values())), labelled
        )

    def _merge_into(
        self, scan: Scan, kind: str, change: Change, manifests: Mapping[str, Manifest] | None = None
    ) -> None:
        """Merge the summaries of one kind. Small ones are joined first, since a merge has a fixed cost."""
        manifests = self._manifests if manifests is None else manifests
        waiting: dict[str, list[Snapshot]] = {}

        def merge(position: int) -> None:
            some = {part: snapshots[position] for part, snapshots in waiting.items()}
            joined = _joined(list(some.values()))
            try:
                serialisation.check(joined.cells)
            except serialisation.Damaged:
                for part, snapshot in some.items():
                    with self._summary_table.reporting_damage(part):
                        serialisation.check(np.ascontiguousarray(snapshot.cells))
            name = scan.features[position]
            joined.header["x_kind"] = self.columns.get(name, Kind.NUMBER)
            scan.absorb(position, joined)

        def flush(cells: int) -> None:
            parallel_map(merge, range(len(scan.features) if waiting else 0), cells > _WORTH_THREADS)
            waiting.clear()

        cells = 0
        with self._progress.bar("partitions", len(manifests)) as advance:
            for part, summary in self._summary_table.read(manifests, kind, scan.features):
                forms = manifests[part].forms
                names = [
                    name if forms.get(name) and name not in self.type_changes else ABSENT
                    for name in scan.features
                ]
                with self._summary_table.reporting_damage(part):
                    found = {name: change(part, summary(name)) for name in dict.fromkeys(names)}
                if ABSENT in found:
                    found[ABSENT].header["ticks"] = 0.0
                waiting[part] = [found[name] for name in names]
                cells += sum(len(snapshot.cells) for snapshot in waiting[part])
                if cells > _WAITING_CELLS:
                    flush(cells)
                    cells = 0
                advance(1)
        flush(cells)


class DriftTable(StoredTable):
    """Every row of two ranges, labelled or not. The target, `side`, marks those of the later one."""

    def __init__(
        self,
        summary_table: SummaryTable,
        manifests: Mapping[str, Manifest],
        progress: Progress,
        later: Sequence[str],
    ) -> None:
        super().__init__(summary_table, manifests, progress)
        self._later = set(later)
        self.columns.pop(self.target or ABSENT, None)
        self.side = "is_new"
        while self.side in self.columns:
            self.side += "_"
        self.columns[self.side] = Kind.BOOLEAN

    def _fill(self, scan: Scan) -> None:
        sides = keys_of(pa.array([False, True]))

        def relabelled(part: str, snapshot: Snapshot) -> Snapshot:
            cells = snapshot.cells.copy()
            cells[:, lay.Y] = sides[int(part in self._later)]
            tally = None if snapshot.tally is None else snapshot.tally.copy()
            if tally is not None:
                tally["key"] = sides[int(part in self._later)]
            header = snapshot.header | {"y_kind": lay.BOOLEAN, "y_shift": 0, "skipped": 0}
            return Snapshot(header, cells, tally=tally)

        for kind in ("counts", "unlabelled"):
            self._merge_into(scan, kind, relabelled)


def _joined(snapshots: Sequence[Snapshot]) -> Snapshot:
    """Concatenate summaries. The same cell may then appear several times."""
    headers = [snapshot.header for snapshot in snapshots]
    header = {
        name: (sum if name in ("rows", "skipped") else max)(one[name] for one in headers)
        for name in headers[0]
    }
    ranged = [one for one in headers if one["ranged"]]
    for name, extreme in (("x_low", min), ("x_high", max), ("y_low", min), ("y_high", max)):
        header[name] = extreme((one[name] for one in ranged), default=0.0)
    tallies = [one.tally for one in snapshots if one.tally is not None]
    texts = [(one.top_text, one.header["top_key"]) for one in snapshots if one.top_text is not None]
    text, header["top_key"] = max(texts, default=(None, 0))
    cells = [snapshot.cells for snapshot in snapshots if len(snapshot.cells)]
    joined = np.empty((sum(map(len, cells)), header["width"]), np.int64)
    tally = np.concatenate(tallies) if tallies else None
    return Snapshot(header, np.concatenate(cells, out=joined) if cells else joined, text, tally)


def _enum_order(manifests: Sequence[Manifest]) -> Change:
    """Order an enum label's classes as the enum does, if one partition's enum lists all of them."""
    enums = [manifest.classes or [] for manifest in manifests]
    longest = max(reversed(enums), key=len, default=[])
    if not longest or not all(enum and set(enum) <= set(longest) for enum in enums):
        return lambda part, snapshot: snapshot
    keys = keys_of(pa.array(longest, pa.string()))

    def reordered(part: str, snapshot: Snapshot) -> Snapshot:
        present = np.flatnonzero(np.isin(keys, snapshot.cells[:, lay.Y : lay.Y + 1]))
        if not len(present):
            return replace(snapshot, top_text=None)
        place = int(present[-1])
        return replace(
            snapshot, header=snapshot.header | {"top_key": int(keys[place])}, top_text=place.to_bytes(8)
        )

    return reordered
