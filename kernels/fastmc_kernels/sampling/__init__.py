"""Random draws, donor matching and amputation."""
