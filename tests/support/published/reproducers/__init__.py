"""One test for each published leak, as a user of that package would write it."""
