"""One module for each directory layout. `find_splits(root, kind, label_map)` returns the frames of each split.

`DatasetKind.index` stores the module names.
"""
