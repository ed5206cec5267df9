"""Vector instructions that LLVM does not find by itself."""

from typing import Any

lazy from llvmlite import ir
lazy from numba import types
lazy from numba.core import cgutils

from fsql_udfs.compiler.jit import intrinsic

LANES, LANE_LEVELS = 32, 12  # for `count_lanes`, whose counters then fill most of AVX2's registers

TILE_ROWS, TILE_COLUMNS = 4, 16  # of a matrix product: a bit for each fits a word, and the sums fit registers


@intrinsic
def add_lanes(context: Any, target: Any, row: Any, source: Any, source_row: Any, lanes: Any) -> Any:
    """`target[row] += source[source_row]` in one instruction, for C-ordered matrices of float32.

    `lanes` is a tuple as long as a row, which makes that length known when the caller is compiled.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pointer(place: int) -> Any:
            matrix = context.make_array(signature.args[place])(context, builder, arguments[place])
            at = arguments[place + 1]
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, at, builder.extract_value(matrix.shape, 0))
            vectors = builder.bitcast(matrix.data, ir.VectorType(ir.FloatType(), lanes.count).as_pointer())
            return builder.gep(vectors, [at])

        sums, terms = pointer(0), pointer(2)
        builder.store(builder.fadd(builder.load(sums, align=4), builder.load(terms, align=4)), sums, align=4)
        return context.get_dummy_value()

    matrix = types.float32[:, ::1]
    return types.void(matrix, types.int64, matrix, types.int64, lanes), lower


@intrinsic
def products_within(context: Any, left: Any, top: Any, right: Any, tile: Any, limits: Any) -> Any:
    """A bit for each entry of a tile of a matrix product, row by row, for C-ordered arrays of float32.

    The tile is `left[top : top + TILE_ROWS] @ right[tile]`, and its first column is `tile * TILE_COLUMNS`.
    A bit is set unless the entry exceeds both the limit of its row and that of its column.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, lanes = ir.IntType(64), ir.VectorType(ir.FloatType(), TILE_COLUMNS)
        left, right, limits = (
            context.make_array(signature.args[place])(context, builder, arguments[place])
            for place in (0, 2, 4)
        )
        rows, tile = [builder.add(arguments[1], word(row)) for row in range(TILE_ROWS)], arguments[3]
        if context.enable_boundscheck:
            for array, at in ((left, rows[-1]), (right, tile)):
                cgutils.do_boundscheck(context, builder, at, builder.extract_value(array.shape, 0))

        def vector(array: Any, at: Any) -> Any:
            return builder.load(builder.gep(builder.bitcast(array.data, lanes.as_pointer()), [at]), align=4)

        def repeated(array: Any, at: Any) -> Any:
            one = builder.insert_element(lanes(None), builder.load(builder.gep(array.data, [at])), word(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), TILE_COLUMNS)(None))

        terms, fused = builder.extract_value(left.shape, 1), ("contract",)
        sums = [cgutils.alloca_once_value(builder, lanes(None)) for _ in rows]
        with cgutils.for_range(builder, terms) as term:
            factors = vector(right, builder.add(builder.mul(tile, terms), term.index))
            for row, total in zip(rows, sums, strict=True):
                factor = repeated(left, builder.add(builder.mul(row, terms), term.index))
                product = builder.fmul(factor, factors, flags=fused)
                builder.store(builder.fadd(builder.load(total), product, flags=fused), total)
        bits = word(0)
        for place, (row, total) in enumerate(zip(rows, sums, strict=True)):
            own, others = (
                builder.fcmp_unordered("<=", builder.load(total), limit)
                for limit in (repeated(limits, row), vector(limits, tile))
            )
            mask = builder.zext(builder.bitcast(builder.or_(own, others), ir.IntType(TILE_COLUMNS)), word)
            bits = builder.or_(bits, builder.shl(mask, word(place * TILE_COLUMNS)))
        return bits

    number = types.float32
    return types.int64(number[:, ::1], types.int64, number[:, :, ::1], types.int64, number[::1]), lower


@intrinsic
def count_lanes(context: Any, codes: Any, rows: Any, totals: Any) -> Any:
    """`totals[codes[row, lane], lane] += 1` for each lane, and each of at most 255 `rows`.

    `codes` is uint8, rows by LANES. `totals` is uint32, LANE_LEVELS by LANES; higher codes are ignored.
    The same rows of the matrix that follows `codes` in memory are fetched into the cache meanwhile.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        codes, rows, totals = (
            context.make_array(kind)(context, builder, given)
            for kind, given in zip(signature.args, arguments, strict=True)
        )
        narrow, wide = (ir.VectorType(ir.IntType(bits), LANES) for bits in (8, 32))
        counters = [cgutils.alloca_once_value(builder, narrow([0] * LANES)) for _ in range(LANE_LEVELS)]
        with cgutils.for_range(builder, rows.nitems) as loop:
            row = builder.load(builder.gep(rows.data, [loop.index]))
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, row, builder.extract_value(codes.shape, 0))
            place = builder.gep(builder.bitcast(codes.data, narrow.as_pointer()), [row])
            found = builder.load(place, align=1)
            _prefetch(builder, builder.gep(place, [builder.extract_value(codes.shape, 0)]))
            for level, counter in enumerate(counters):
                equal = builder.zext(builder.icmp_unsigned("==", found, narrow([level] * LANES)), narrow)
                builder.store(builder.add(builder.load(counter), equal), counter)
        for level, counter in enumerate(counters):
            total = builder.gep(builder.bitcast(totals.data, wide.as_pointer()), [ir.IntType(64)(level)])
            more = builder.zext(builder.load(counter), wide)
            builder.store(builder.add(builder.load(total, align=4), more), total, align=4)
        return context.get_dummy_value()

    return types.void(types.uint8[:, ::1], types.int64[::1], types.uint32[:, ::1]), lower


def _prefetch(builder: Any, pointer: Any) -> None:
    """Ask for an address to be read into the second cache. Any address will do: this never faults."""
    word, address = ir.IntType(32), builder.bitcast(pointer, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, word(0), word(2), word(1)])
