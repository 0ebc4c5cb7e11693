"""Audio and video files: reading them in blocks, and writing their likeness."""
