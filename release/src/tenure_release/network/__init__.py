"""HTTP: checking URLs, making requests, reading their errors and retrying them."""
