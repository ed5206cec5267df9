"""Vector instructions that LLVM does not find by itself."""

from typing import Any

lazy from llvmlite import ir
lazy from numba import types
lazy from numba.core import cgutils

from fsql_udfs.compiler.jit import intrinsic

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
