"""Where rows live: one `Table` for each kind of database."""
