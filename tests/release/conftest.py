from support.demo import built, candidate, demo, fresh_demo, keys, manager, signed_demo  # noqa: F401

collect_ignore = ["demo"]
