from unposed3d.runtime.seeding import seeded

__all__ = ["seeded"]
