"""Each modality to signal and back; noise; colour."""
