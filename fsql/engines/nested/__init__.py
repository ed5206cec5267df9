"""`expand=`: the fields of structs, the keys of maps and the items of lists, as columns.

A struct's field is a plain column, which its engine computes. A map's key and a list's item are both called
*items* here. They may be many, and most rows lack most of them, so they stay as *entries*: row, item, value.

    items.py   reads the entries of a column, and finds which items it has
    table.py   a table with a column for each item, which is made dense only if a method asks for its rows
    scan.py    the summaries behind the one-column scores, from the entries alone
"""
