"""Files to NumPy batches: manifests, audio, features, augmentation and loading."""
