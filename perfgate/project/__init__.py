"""From a repository to built sides: git, snapshots, builds, caches, and what a change affects."""
