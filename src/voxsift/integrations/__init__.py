"""Drop-in filters for voice-agent frameworks. Each needs the extra of its own name."""
