"""SymPy formulas turned into safe numerics: logs, signs, bounds, switches and Taylor series."""
