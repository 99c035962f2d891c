"""The process that stands between a build system and its compiler."""
