"""Reports: what `tenure run --report` measures, and how it and `tn.trace()` are shown.

`recorder` is the supervisor's way in. It samples each process (`processes`) through its record in
shared memory (`records`, `structs`), finds what holds its memory (`holdings`, `touched`), and keeps
the peak of them all (`peaks`). `trace` turns one tracer into plain data. `layout`, `page`, `text`
and `saving` show and store that data.
"""

FORMAT = "tenure-trace"
PAGE_HEADER = (
    f'<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="{FORMAT}">\n'
)
