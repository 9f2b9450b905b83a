"""Where a limb can work: the area, the sheets that fit in it, and a place for a job. Only `text` makes words."""
