"""The selection methods. `registry` lists them; `base` says what one takes and gives."""
