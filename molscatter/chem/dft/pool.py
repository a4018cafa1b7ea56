from molscatter.workers import Pool

__all__ = ["Pool"]
