"""The numbers that kernels and their callers agree on."""

from enum import IntEnum

# How a column lies in memory. Up to INT64 they are plain integers; from TEXT_VIEW on, categories.
(
    INT8,
    UINT8,
    INT16,
    UINT16,
    INT32,
    UINT32,
    INT64,
    UINT64,
    INT128,
    UINT128,
    FLOAT32,
    FLOAT64,
    BITS,
    INTERVAL_MICROS,
    INTERVAL_NANOS,
    TIME_WITH_ZONE,
    BIGNUM_VIEW,
    BIGNUM_32,
    BIGNUM_64,
    NOTHING,
    TEXT_VIEW,
    TEXT_32,
    TEXT_64,
    UUID,
) = range(24)


class Family(IntEnum):
    """What a summary holds."""

    COUNTS = 0  # the weight of each pair of feature value and label value
    CLASSES = 1  # the feature's mean and spread for each label value
    PAIRS = 2  # the means, spreads and co-spread of feature and label
    LISTS = 3  # a sample of whole rows, each a list of numbers


NUMBER, TIME, BOOLEAN, CATEGORY, NESTED = range(1, 6)  # the values of `Kind`

# The words of a summary's cell, and how many of them each family has.
X, Y, WEIGHT, ORIGIN, MEAN, SQUARES, Y_ORIGIN, Y_MEAN, Y_SQUARES, PRODUCTS = range(10)
COUNT_WIDTH, CLASS_WIDTH, PAIR_WIDTH = 3, 6, 10

EXACT_CELLS = 100_000  # a summary with more distinct cells may round a continuous axis
EXACT_CATEGORIES = 1_000_000  # a feature with more keeps a sample of them, and pools the rest
MOST_LISTS = 20_000
DEFAULT_BINS, MOST_BINS = 10, 10_000
MOST_WHOLE_NUMBERS = 64  # that each get a level of their own
CODE_VALUES = tuple(2.0 ** (1000 + i) for i in range(16))  # stand for missing codes, each a level

TIE = 1e-11  # scores this close, relatively, differ by rounding only, which must not decide their order

FREQUENCY, SAMPLING = 1, 2  # kinds of weight; 0 leaves it to the weights

(
    OK,
    FAILED,
    BAD_WEIGHT,
    WEIGHT_TYPE,
    BAD_BINS,
    MIXED_BINS,
    NESTED_LABEL,
    BAD_PLAN,
    INTERRUPTED,
    MIXED_LISTS,
    BAD_LABEL,
    BAD_ROW,
    BAD_NAME,
    BAD_METHOD,
    MIXED_NAMES,
) = range(15)
PROBLEMS = {
    FAILED: "fsql's summaries do not fit in memory: they may take half of DuckDB's memory_limit. Use "
    "fsql.Client, which takes several passes; or use fewer columns, groups or threads, or a shorter window "
    "frame; or raise memory_limit (for an aggregate, before fsql is loaded).",
    BAD_WEIGHT: "Some row has a negative or infinite weight. Filter it out.",
    WEIGHT_TYPE: "The weight must be a number. Cast it first.",
    BAD_BINS: f"bins must be a whole number from 2 to {MOST_BINS:,}, or NULL for the default.",
    MIXED_BINS: "bins must be the same in every row of a group. The weight is the fourth argument.",
    NESTED_LABEL: "The label has a nested type (list, struct or map). Use one of its fields.",
    BAD_PLAN: "_fs_scan is internal to fsql. Use fs_rank, with constant arguments.",
    INTERRUPTED: "fsql was interrupted.",
    MIXED_LISTS: "fs_laplacian needs lists of one length: an entry for each column, NULL if it is missing.",
    BAD_LABEL: "This score needs a label with two classes; fs_corr and fs_spearman also take a number. "
    "Use a condition as the label, such as status = 'lost'; or use fs_relevance, which takes any label.",
    BAD_ROW: "fs_ranking takes a whole row with some feature, as in SELECT fs_ranking(t, 'label') FROM t.",
    BAD_NAME: "The target or the weight of fs_ranking is not the name of a column in the row.",
    BAD_METHOD: "The method of fs_ranking must be a one-column score, such as 'chi2'. See FROM fs_help().",
    MIXED_NAMES: "The target, method and weight of fs_ranking must be constants. Put the names in quotes.",
}
