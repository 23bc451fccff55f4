SELECT argMax(terms, version) AS terms FROM stored_slices WHERE is_published
