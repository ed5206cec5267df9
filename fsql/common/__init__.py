"""Small tools that know nothing of feature selection: checks, names, quoting, grouping and progress bars."""
