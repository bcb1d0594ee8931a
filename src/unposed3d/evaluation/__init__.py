"""The benchmarks, one file each. docs/evaluation.md gives their protocols."""
