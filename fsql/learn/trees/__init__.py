"""Decision trees and random forests that measure the importance of features.

`bins` cuts each column into at most 256 bins, once. `grow` builds a tree from histograms of those bins, and
`walk` sends rows down it. `forest` grows many trees, and keeps only what they say about the features.
`boosting` has the kernels of the gradient boosting with which "auto" compares subsets.
"""
