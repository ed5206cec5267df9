"""The selection methods, in a package for each family.

`registry` lists every method. `fsql.core` says what a method takes and returns.
"""
