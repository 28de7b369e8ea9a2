"""Files that users keep: projects, results, landmarks, manifests and exports."""
