"""Work on files: one, a folder of them, or a cluster's worth."""
