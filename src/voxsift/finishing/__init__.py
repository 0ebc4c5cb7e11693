"""What makes a cleaned recording ready to publish: peaks rebuilt, talkers evened, and a set loudness."""
