"""Makes arrays first and then a million Python objects, which cannot be moved to a file."""

import numpy as np

random = np.random.default_rng(0)
shards = [random.random((50_000, 100), np.float32) for _ in range(30)]
index = {f"word-{row}": divmod(row, 50_000) for row in range(1_000_000)}
query = shards[0][0]
best = max(float((shard @ query)[1:].max()) for shard in shards)
print(len(index), round(best, 2))
