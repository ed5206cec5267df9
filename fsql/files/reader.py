"""Reading text files in two steps: stage them as Parquet, then type the columns that are still text."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb

from fsql.common.duckdb_sql import kind_of_type, literal
from fsql.common.names import quote
from fsql.files import delimited, patterns, sql, workbooks
from fsql.files.conversions import Conventions, conversions
from fsql.files.delimited import Guess
from fsql.files.forms import count_forms
from fsql.files.layout import Layout, find_layout
from fsql.files.options import ReadOptions, warn
from fsql.files.paths import codec_of, open_text
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.common.kinds import Kind

_EXACT_WHOLE = 2**53
_JSON_KEPT = ("BIGINT", "UBIGINT", "DOUBLE", "BOOLEAN", "STRUCT", "MAP")


@dataclass
class Reader:
    """Reads one source. `con` is its own cursor, so a failure cannot abort the caller's transaction."""

    con: duckdb.DuckDBPyConnection
    source: str
    options: ReadOptions
    folder: Path  # for temporary files
    view_files: str | None  # for a view: the files as SQL, with any glob left for DuckDB to expand
    rows: str = ""  # SQL that parses the files
    file_count: int = 1
    guess: Guess = field(default_factory=Guess)
    semicolons: bool = False
    unnamed: set[str] = field(default_factory=set)  # columns whose header cell is blank

    @property
    def staged(self) -> str:
        """The staged Parquet file, as SQL to follow FROM."""
        return f"read_parquet({sql.files([self.folder / 'rows.parquet'])}, hive_partitioning = false)"

    def stage(self, rows: str) -> None:
        """Run the SQL that parses the files, and save its rows as the staged file."""
        self.rows = rows
        target = literal(str(self.folder / "rows.parquet"))
        quickly = "WRITE_BLOOM_FILTER false, DICTIONARY_SIZE_LIMIT 4096"
        self.con.execute(f"COPY ({rows}) TO {target} ({quickly})").fetchall()

    def stage_delimited(self, paths: Sequence[Path]) -> None:
        """Parse delimited files in place if they are strict UTF-8 CSV, and else through copies."""
        layouts = {path: find_layout(path, self.options) for path in paths}
        self.file_count = len(paths)
        self.semicolons = layouts[paths[0]].dialect.delimiter == ";"
        if len({frozenset(map(str.lower, layout.header)) for layout in layouts.values()}) > 1:
            warn(f"The files of {self.source} have different columns; those that a file lacks are missing.")
        aligned = any(layout.dialect.aligned for layout in layouts.values())
        if not aligned and not self._need_copies(paths) and not any(map(delimited.ends_in_long_line, paths)):
            try:
                return self._stage_layouts(layouts)
            except duckdb.InvalidInputException, duckdb.NotImplementedException:
                pass  # the copy mends blank lines and mixed line ends, and names any line that is broken
        copies = {}
        for path, layout in layouts.items():
            copy = self._copy_of(path)
            copies[copy] = delimited.rewrite(path, layout, self.options, copy)
        return self._stage_layouts(copies)

    def stage_workbooks(self, paths: Sequence[Path]) -> None:
        """Parse a sheet of each workbook through a CSV copy, which has the workbook's name for messages."""
        copies = [self._copy_of(path).with_suffix("") / path.name for path in paths]
        for path, copy in zip(paths, copies, strict=True):
            copy.parent.mkdir()
            workbooks.save_as_csv(path, self.options, copy)
        self.options = replace(self.options, encoding=None, delimiter=",", quote='"')
        self.stage_delimited(copies)

    def stage_json(self, paths: Sequence[Path]) -> None:
        """Parse JSON records. Strings stay text for now, so that DuckDB guesses no date format."""
        with open_text(paths[0], self.options.encoding or "utf-8") as text:
            marked = text.read(1) == "\ufeff"
        if marked or self._need_copies(paths):
            originals, paths = paths, [self._copy_of(path) for path in paths]
            for path, copy in zip(originals, paths, strict=True):
                with open_text(path, self.options.encoding) as text, copy.open("w", encoding="utf-8") as out:
                    shutil.copyfileobj(text, out)
        codec = literal(codec_of(paths[0]) or "uncompressed")
        try:
            self.stage_records(f"{self.view_files or sql.files(paths)}, compression = {codec}")
        except duckdb.InvalidInputException:
            for path in paths:  # the cause may be the encoding, which has a message of its own
                with open_text(path, None) as text:
                    while text.read(2**20):
                        pass
            raise

    def stage_records(self, files: str) -> None:
        """Parse JSON with the keys and types of all of its records."""
        reader = f"read_json({files}, records = true, case_insensitive_keys = true"
        whole = "sample_size = -1, maximum_sample_files = -1, union_by_name = true"
        found = self.con.sql(
            f"FROM {reader}, {whole}, map_inference_threshold = -1, field_appearance_threshold = 0, "
            "hive_partitioning = false)"
        )
        types = []
        for name, kind in zip(found.columns, map(str, found.types), strict=True):
            kept = kind.startswith(_JSON_KEPT) or kind.endswith("]")
            as_text = not kept or name.lower() in map(str.lower, self.options.text)
            types.append(f"{literal(name)}: {literal('VARCHAR' if as_text else kind)}")
        self.stage(f"SELECT * FROM {reader}, columns = {{{', '.join(types)}}})")

    def select(self) -> str:
        """SQL for the typed table: over the staged file or, for a view, over the files themselves."""
        staged = self.con.sql(f"FROM {self.staged}")
        ((count,),) = self.con.sql(f"SELECT count(*) FROM {self.staged}").fetchall()
        if not count:
            raise FsqlError(f"{self.source} holds no rows below its header.")
        texts = [name for name, kind in zip(staged.columns, staged.types, strict=True) if kind == "VARCHAR"]
        options = self.options.matched_to(staged.columns)
        condition = self._without_footer(staged.columns, count) if staged.columns[0] in texts else ""
        found = count_forms(self.con, self.staged + condition, count, texts, self.guess.varied, options)
        forms = self.guess.forms.union(group.form for groups in found.values() for group in groups)
        read = conversions(found, Conventions(forms, self.semicolons), options, self.source)
        if not self.view_files:  # files may change under a view, and the cast would round their fractions
            read |= {name: f"CAST({quote(name)} AS BIGINT)" for name in self.guess.whole}
        blank = {name for name in self.unnamed & set(found) if all(g.form == "missing" for g in found[name])}
        kept = [name for name in staged.columns if name not in blank] or staged.columns
        columns = ", ".join(f"{read[n]} AS {quote(n)}" if n in read else quote(n) for n in kept)
        if not self.view_files:
            return f"SELECT {columns} FROM {self.staged}{condition}"
        return self._codes_as_nulls(f"SELECT {columns} FROM ({self.rows}){condition}", options)

    def _codes_as_nulls(self, query: str, options: ReadOptions) -> str:
        """A view's query with NULL for numeric missing codes. In a run, a later step handles those."""
        rows, replaced = self.con.sql(query), []
        for name, sql_type in zip(rows.columns, rows.types, strict=True):
            given = (*options.missing.get(None, ()), *options.missing.get(name, ()))
            if (codes := list(filter(patterns.is_number, given))) and kind_of_type(sql_type) is Kind.NUMBER:
                test = f"{quote(name)}::DOUBLE IN ({sql.texts(codes)})"
                replaced.append(f"if({test}, NULL, {quote(name)}) AS {quote(name)}")
        return f"SELECT * REPLACE ({', '.join(replaced)}) FROM ({query})" if replaced else query

    def _no_view(self) -> FsqlError:
        return FsqlError(
            f"A view cannot read {self.source} in place. Save it as regular UTF-8 text, with a name for each "
            "column and nothing under the table, or load it into a table."
        )

    def _need_copies(self, paths: Sequence[Path]) -> bool:
        codecs = set(map(codec_of, paths))
        return self.options.encoding is not None or "bz2" in codecs or len(codecs) > 1

    def _copy_of(self, path: Path) -> Path:
        """Where to copy a file to. Folders named key=value are kept, as they are columns."""
        if self.view_files:
            raise self._no_view()
        folder = self.folder.joinpath(*(part for part in path.parent.parts if "=" in part))
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{hash(path):x}.txt"

    def _stage_layouts(self, layouts: dict[Path, Layout]) -> None:
        """Stage files, parsing the columns that look like numbers. If that guess fails, read all as text."""
        together = defaultdict(list)
        for path, layout in layouts.items():
            together[layout].append(path)
        names = dict(zip(together, delimited.column_names([one.header for one in together]), strict=True))
        first = next(iter(together))
        self.unnamed = {name for name, cell in zip(names[first], first.header, strict=True) if not cell}
        keys = {tuple(p.split("=")[0] for p in path.parent.parts if "=" in p) for path in layouts}
        hive = len(layouts) > 1 and len(keys) == 1 and keys != {()}

        def settings(layout: Layout) -> dict[str, Any]:
            return delimited.settings_of(together[layout][0], layout, self.guess, self.options, hive)

        def scan(layout: Layout, files: str) -> str:
            return delimited.scan(files, settings(layout), layout, names[layout], self.guess)

        def stage() -> None:
            self.stage(" UNION ALL BY NAME ".join(scan(one, sql.files(together[one])) for one in together))

        kept_as_text = {name.lower() for name in self.options.text}
        text = tuple(name for name in chain(*names.values()) if name.lower() in kept_as_text)
        self.guess = delimited.guess_types(first, names[first], replace(self.options, text=text))
        try:
            stage()
            parsed = self._confirm_whole()
        except duckdb.ConversionException:
            parsed = False
        if not parsed:
            self.guess = Guess(varied=self.guess.varied)
            stage()
        for name, cell in zip(names[first], first.header, strict=True):
            if cell and name != cell.replace("\0", "") and not self.view_files:
                warn(f"{self.source}: column {cell!r} is read as {name!r}, as an earlier one has its name.")
                break
        if self.view_files and not any(first.header):
            self.rows = self._same_rows([scan(first, self.view_files)])
        elif self.view_files:
            each = [settings(layout) | {"skip": layout.above_header} for layout in together]
            shared = {key: value for key, value in each[0].items() if all(one[key] == value for one in each)}
            # Without union_by_name, a later file that lacks a column is an error, so that comes first.
            self.rows = self._same_rows(
                delimited.scan_by_name(self.view_files, shared | {"union_by_name": union}, names, self.guess)
                for union in (False, True)
            )

    def _same_rows(self, queries: Iterable[str]) -> str:
        """The first of some queries for a view that gives just the staged rows."""
        columns = ", ".join(map(quote, self.con.sql(f"FROM {self.staged}").columns))
        checksum = f"SELECT sum(hash({columns})) FROM "
        wanted = self.con.sql(checksum + self.staged).fetchall()
        for query in queries:
            with suppress(duckdb.InvalidInputException, duckdb.BinderException, duckdb.ConversionException):
                if self.con.sql(f"{checksum}({query})").fetchall() == wanted:
                    return query
        raise self._no_view()

    def _confirm_whole(self) -> bool:
        """Drop from `guess.whole` the columns with fractions. False if doubles rounded a whole number."""
        names = [name for name in self.con.sql(f"FROM {self.staged}").columns if name in self.guess.whole]
        if not names:
            return True
        each = f"COLUMNS([{sql.texts(names)}])"
        query = f"SELECT max(abs({each})), bool_and({each} = trunc({each})) FROM {self.staged}"
        (row,) = self.con.sql(query).fetchall()
        whole = frozenset(name for name, is_whole in zip(names, row[len(names) :], strict=True) if is_whole)
        self.guess = replace(self.guess, whole=whole)
        return all((largest or 0) < _EXACT_WHOLE for largest in row[: len(names)])

    def _without_footer(self, columns: Sequence[str], rows: int) -> str:
        """A WHERE clause that leaves out totals and notes under the table, if there are any."""
        first, *others = map(quote, columns)
        is_total = f"lower(trim({first})) IN ({sql.texts(patterns.TOTALS)})"
        is_note = "false"  # a spreadsheet pads a note with empty cells
        if len(others) > 1:
            is_sentence = f"regexp_matches(trim({first}), {literal(patterns.SENTENCE)})"
            is_note = f"if({is_sentence}, concat({', '.join(others)}) = '', false)"

        def found(test: str, last: int) -> int:
            tail = f"FROM {self.staged} OFFSET {rows - last}"
            return int(self.con.sql(f"SELECT count(*) FROM ({tail}) WHERE {test}").fetchall()[0][0])

        tests, notes = [], found(is_note, 1) and found(is_note, rows)
        if 0 < notes < rows and found(is_note, notes) == notes:
            warn(f"{self.source}: left out the text under the table.")
            tests.append(is_note)
        last = 1 + (notes if tests else 0)
        if found(is_total, last) and found(is_total, rows) <= self.file_count:  # or else it is a category
            warn(f"{self.source}: left out the last row, which holds totals.")
            tests.append(is_total)
        return f" WHERE ({' OR '.join(tests)}) IS NOT TRUE" if tests else ""
