"""Small helpers that know nothing of arrays or contexts. Import each module by its name."""
