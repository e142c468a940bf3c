"""Makes a release candidate: one folder whose signed manifest holds the hash of every file in it.

`requirements` decides whether the built files qualify, `assemble` fills and signs the folder, and
`staging` tags it and gives it its final name.
"""
