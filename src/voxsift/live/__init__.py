"""Live audio: pipes and sound devices."""
