"""The mathematics that methods share, and the profiles that hold what it learns."""
