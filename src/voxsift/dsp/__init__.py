"""Signal maths that stages and methods share."""
